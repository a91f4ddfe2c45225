/* gridd: a node, in the foreground. */
#include <signal.h>
#include <sodium.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/log.h"
#include "base/options_ini.h"
#include "base/text.h"
#include "node.h"

static struct own_options {
    const char *data, *ini, *credential;
    uint64_t ready_fd;
    bool help, version;
} own;

#define AT(member) .offset = offsetof(struct own_options, member)

static const struct grid_option own_options[] = {
    {"data", GRID_OPTION_TEXT, AT(data), "DIR", "The data folder (default: node/ in GRID_HOME)"},
    {"credential", GRID_OPTION_TEXT, AT(credential), "FILE",
     "The node's (default: " GRID_NODE_CREDENTIAL_NAME " in the data folder)"},
    {"config", GRID_OPTION_TEXT, AT(ini), "FILE",
     "Settings (default: " GRID_INI_NAME " in the data folder, if there)"},
    {"ready-fd", GRID_OPTION_COUNT, AT(ready_fd), "N",
     "Write 'ready' or the failure there, and close it"},
    {"version", GRID_OPTION_FLAG, AT(version), NULL, "Print the version"},
    {"help", GRID_OPTION_FLAG, AT(help), NULL, "Print this", 'h'},
    {0},
};

static void print_help(void)
{
    printf("Usage: gridd [OPTION...]\n\n"
           "Run a node in the foreground, logging to stderr. SIGTERM drains and stops it.\n"
           "Run grid init once first. For a node in the background, use grid up "
           "instead.\n\nOptions:\n");
    grid_options_print_help(own_options, stdout);
    printf("\nSettings, also as NAME = VALUE in the INI file, where an option wins:\n");
    grid_options_print_help(grid_settings_options, stdout);
    printf("\nExample:\n  gridd --slots 8 --listen 0.0.0.0:7400\n");
}

static void report_start(const char *text)
{
    if (own.ready_fd == 0)
        return;
    grid_fd_write((int)own.ready_fd, "--ready-fd", grid_bytes_text(text));
    close((int)own.ready_fd);
    own.ready_fd = 0;
}

/* For a unit of Type=notify. A name that starts with @ is an abstract one. */
static void tell_systemd(void)
{
    struct sockaddr_un address = {AF_UNIX};
    struct grid_bytes name = grid_bytes_text(getenv("NOTIFY_SOCKET"));
    if (name.size == 0 || !grid_bytes_to_text(name, address.sun_path, sizeof address.sun_path))
        return;
    if (address.sun_path[0] == '@')
        address.sun_path[0] = '\0';
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    sendto(fd, "READY=1", strlen("READY=1"), 0, (struct sockaddr *)&address,
           (socklen_t)(offsetof(struct sockaddr_un, sun_path) + name.size));
    grid_fd_close(&fd);
}

static void on_ready(struct grid_node *node)
{
    (void)node;
    report_start("ready");
    tell_systemd();
}

static enum grid_status prepare_process(void)
{
    struct rlimit files, stack;
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
    /* Workers inherit this one, and should not owe it to the shell that started us. */
    getrlimit(RLIMIT_STACK, &stack);
    stack.rlim_cur = GRID_MIN(GRID_STACK_DEFAULT, stack.rlim_max);
    setrlimit(RLIMIT_STACK, &stack);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGCHLD, SIG_DFL);  /* were it inherited as ignored, how a worker died would be lost */
    prctl(PR_SET_DUMPABLE, 0); /* keeps this user's other processes out of its memory */
    return sodium_init() >= 0 ? GRID_OK : grid_fail(GRID_ERR_SYSTEM, "cannot start libsodium");
}

static enum grid_status read_settings(struct grid_settings *settings, struct grid_list *strings,
                                      struct grid_buffer *remembered)
{
    static struct grid_path data, ini;
    if (!own.data) {
        GRID_TRY(grid_path_in_home(&data, "node"));
        own.data = data.text;
    }
    GRID_TRY(grid_path_format(&ini, "%s/" GRID_INI_NAME, own.data));
    if (!own.ini && access(ini.text, F_OK) == 0)
        own.ini = ini.text;
    return grid_settings_complete(settings, own.data, own.ini, strings, remembered);
}

static enum grid_status run(struct grid_settings *settings)
{
    static struct grid_config config;
    static struct grid_node node;
    struct grid_list strings;
    struct grid_buffer remembered = {0};
    grid_list_init(&strings);
    enum grid_status status = prepare_process();
    if (status == GRID_OK)
        status = read_settings(settings, &strings, &remembered);
    if (status == GRID_OK)
        status = grid_config_init(&config, settings, own.data, own.credential, own.ini);
    config.remembered_settings = grid_buffer_bytes(&remembered);
    if (status == GRID_OK)
        status = grid_node_run(&node, &config, on_ready);
    grid_config_fini(&config);
    grid_buffer_fini(&remembered);
    grid_options_release(&strings);
    return status;
}

int main(int argc, char **argv)
{
    static struct grid_settings settings;
    const struct grid_option_set sets[] = {
        {own_options, &own}, {grid_settings_options, &settings}, {0}};
    struct grid_arguments arguments;
    enum grid_status status = grid_options_parse(sets, argv + 1, (size_t)argc - 1, &arguments);
    if (status == GRID_OK && arguments.count > 0)
        status = grid_fail(GRID_ERR_INVALID, "unexpected argument '%s': see gridd --help",
                           arguments.items[0]);
    if (status != GRID_OK) {
        grid_complain("gridd", grid_last_error());
        return GRID_EXIT_USAGE;
    }
    if (own.help || own.version) {
        own.help ? print_help() : (void)puts("gridd " GRID_VERSION);
        return 0;
    }
    if (run(&settings) != GRID_OK) {
        grid_complain("gridd", grid_last_error());
        report_start(grid_last_error());
        return 1;
    }
    grid_log(GRID_LOG_INFO, "stopped");
    return 0;
}
