/* Drives a target from libFuzzer, having written its seeds to the folder FUZZ_SEEDS. */
#include "fuzz.h"

#include <stdlib.h>

#include "base/file.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void save(struct grid_bytes seed)
{
    static unsigned count;
    struct grid_path path;
    fuzz_must(grid_path_format(&path, "%s/seed-%u", getenv("FUZZ_SEEDS"), count++));
    fuzz_must(grid_file_save(path.text, seed, 0600, GRID_SAVE_REPLACE));
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    if (getenv("FUZZ_SEEDS"))
        fuzz_each_seed(save);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_check(grid_bytes_of(data, size));
    return 0;
}
