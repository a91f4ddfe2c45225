/* A module's file, and its manifest as it is stored. */
#include "fuzz.h"

#include <elf.h>

#include "module/libraries.h"
#include "module/manifest.h"
#include "wire/scalar.h"

static const struct note {
    uint32_t type;
    struct body {
        uint32_t number[2];
        char signature[GRID_NOTE_SIGNATURE_SIZE], text[20];
    } body;
} notes[] = {{GRID_NOTE_TASK, {{GRID_IDEMPOTENT}, {GRID_F64, GRID_STR}, "typed"}},
             {GRID_NOTE_MODULE, {{GRID_ABI_VERSION}, "", "m@1.20.3-rc.1+b7"}},
             {GRID_NOTE_TASK, {{0}, "", "plain"}},
             {GRID_NOTE_FLAGS, {{GRID_FRESH}, "", "plain"}},
             {GRID_NOTE_SLOTS, {{2}, "", "plain"}},
             {GRID_NOTE_TIMEOUT, {{500}, "", "typed"}},
             {GRID_NOTE_MEMORY, {{1 << 30}}},
             {GRID_NOTE_STACK, {{1 << 20}}},
             {GRID_NOTE_NETWORK},
             {GRID_NOTE_READ, {{0}, "", "/in"}},
             {GRID_NOTE_WRITE, {{0}, "", "/out"}},
             {GRID_NOTE_TAG, {{0}, "", "gpu"}}};

static int sign(int order)
{
    return (order > 0) - (order < 0);
}

static void expect_sound(const struct grid_manifest *manifest)
{
    static const char other[] = "1.20.3-rc.2";
    fuzz_must(grid_module_check_name(grid_bytes_text(manifest->name)));
    assert(grid_version_compare(manifest->version, manifest->version) == 0);
    assert(sign(grid_version_compare(manifest->version, other)) ==
           -sign(grid_version_compare(other, manifest->version)));
    for (size_t i = 0; i < manifest->task_count; i++) {
        const struct grid_manifest_task *task = &manifest->tasks[i];
        assert(grid_manifest_find(manifest, grid_bytes_text(task->name)) == task);
        assert(task->slots >= 1 && task->slots <= GRID_ALL_SLOTS);
        assert(strstr(grid_signature_text(task->signature).text, " -> "));
    }
}

/* A node numbers the tasks from the stored form, and its worker from the file. */
static void expect_stored_alike(const struct grid_manifest *manifest)
{
    struct grid_manifest stored;
    fuzz_must(grid_manifest_parse(grid_buffer_bytes(&manifest->notes), &stored));
    assert(stored.task_count == manifest->task_count);
    for (size_t i = 0; i < stored.task_count; i++)
        assert(grid_manifest_find_like(&stored, &manifest->tasks[i]) == &stored.tasks[i]);
    grid_manifest_fini(&stored);
}

static void check_libraries(struct grid_bytes module)
{
    struct grid_bytes libraries[GRID_LIBRARY_MAX];
    struct grid_argv names = {0};
    grid_libraries_find(module, libraries);
    for (size_t i = 0; i < GRID_LIBRARY_MAX; i++) {
        size_t offset = (uintptr_t)libraries[i].data - (uintptr_t)module.data;
        if (libraries[i].size == 0)
            continue;
        assert(offset <= module.size && libraries[i].size <= module.size - offset);
        grid_libraries_name(libraries[i], DT_NEEDED, &names);
    }
    grid_libraries_name(module, DT_SONAME, &names);
    grid_argv_fini(&names);
}

static bool check_file(struct grid_bytes input)
{
    struct grid_manifest manifest;
    check_libraries(input);
    if (grid_manifest_read(input, &manifest) != GRID_OK)
        return false;
    expect_sound(&manifest);
    expect_stored_alike(&manifest);
    grid_manifest_fini(&manifest);
    return true;
}

/* The least of a shared object that has all that is read. */
struct file {
    Elf64_Ehdr header;
    Elf64_Phdr segment;
    Elf64_Shdr sections[5];
    Elf64_Dyn dynamic[3];
    Elf64_Sym symbol;
    char strings[40], carried[8];
    struct file_note {
        Elf64_Nhdr header;
        char owner[8];
        struct body body;
    } notes[GRID_COUNT(notes)];
};

#define SPAN(member) offsetof(struct file, member), sizeof((struct file *)0)->member

static void sow_file(void)
{
    enum { STRINGS = 1, LIBRARY_NAME = 1, SECTION_NAME = 11 };
    struct file file = {
        .header = {{ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                   ET_DYN,
                   strcmp(grid_architecture(), "x86_64") == 0 ? EM_X86_64 : EM_AARCH64,
                   EV_CURRENT,
                   .e_phoff = offsetof(struct file, segment),
                   .e_shoff = offsetof(struct file, sections),
                   .e_ehsize = sizeof file.header,
                   .e_phentsize = sizeof file.segment,
                   .e_phnum = 1,
                   .e_shentsize = sizeof *file.sections,
                   .e_shnum = GRID_COUNT(file.sections),
                   .e_shstrndx = STRINGS},
        .segment = {PT_NOTE, PF_R, offsetof(struct file, notes), .p_filesz = sizeof file.notes,
                    .p_align = 4},
        .sections = {[STRINGS] = {0, SHT_STRTAB, 0, 0, SPAN(strings)},
                     {0, SHT_DYNAMIC, 0, 0, SPAN(dynamic), STRINGS},
                     {0, SHT_DYNSYM, 0, 0, SPAN(symbol), STRINGS},
                     {SECTION_NAME, SHT_PROGBITS, 0, 0, SPAN(carried)}},
        .dynamic = {{DT_NEEDED, {LIBRARY_NAME}}, {DT_SONAME, {LIBRARY_NAME}}},
        .strings = "\0libm.so.6\0" GRID_LIBRARY_SECTION "0",
        .carried = ELFMAG};
    for (size_t i = 0; i < GRID_COUNT(notes); i++)
        file.notes[i] =
            (struct file_note){{sizeof GRID_NOTE_OWNER, sizeof notes->body, notes[i].type},
                               GRID_NOTE_OWNER,
                               notes[i].body};
    fuzz_seed(grid_bytes_of(&file, sizeof file));
}

static bool check_stored(struct grid_bytes input)
{
    struct grid_manifest manifest;
    if (grid_manifest_parse(input, &manifest) != GRID_OK)
        return false;
    expect_sound(&manifest);
    grid_manifest_fini(&manifest);
    return true;
}

static void sow_stored(void)
{
    struct grid_buffer seed = {0};
    for (size_t i = 0; i < GRID_COUNT(notes); i++)
        grid_manifest_add_note(&seed, notes[i].type,
                               grid_bytes_of(&notes[i].body, sizeof notes->body));
    fuzz_seed_buffer(&seed);
}

FUZZ_PART('e', check_file, sow_file)
FUZZ_PART('n', check_stored, sow_stored)
