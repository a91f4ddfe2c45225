#!/bin/sh
# What grid deploy does on a host. All that it is told comes on stdin, one word a line: a heading,
# then the verb's files and words, each list ending with an empty line, and last any release.
# shellcheck disable=SC2016 # what is in single quotes is for an inner shell
set -eu
umask 022
PATH=$PATH:/usr/sbin:/sbin
IFS= read -r verb
IFS= read -r name
IFS= read -r way
IFS= read -r parent
IFS= read -r home
IFS= read -r user
IFS= read -r release

fail() { printf '%s\n' "$*" >&2 && exit 1; }
say() { printf 'grid: %s=%s\n' "$1" "$2"; }
ask() { fact=$1 && shift && if "$@" >/dev/null 2>&1; then say "$fact" yes; fi; }
is_held() { [ -d "$1" ] && ! flock --nonblock --shared "$1" true; }

# Root hands the node to another user, and leaves that user's files to them. Anyone else runs it.
if [ "$(id -u)" = 0 ] && [ "$way" = ssh ]; then
    hands_over=yes user=${user:-grid} parent=${parent:-/var/lib/grid}
else
    [ -z "$user" ] || [ "$user" = "$(id -un)" ] ||
        fail "to run the node as $user, log in as them or as root"
    hands_over='' parent=${parent:-.local/share/grid}
fi
case $parent in
/*) ;;
*) parent=$HOME/${parent#\~/} ;;
esac
folder=$parent/$name
is_adopted=${home:+yes}
home=$(realpath -m "${home:-$folder/home}")
unit=grid-$name
cd /

supervisor=none units='' scope=--system target=multi-user
if [ -d /run/systemd/system ] && [ "$hands_over" ]; then
    supervisor=systemd units=/etc/systemd/system
elif [ -d /run/systemd/system ] && [ "$(id -u)" != 0 ] &&
    systemctl --user show-environment >/dev/null 2>&1; then
    supervisor='systemd --user' units=${XDG_CONFIG_HOME:-$HOME/.config}/systemd/user
    scope=--user target=default
fi

as_user() {
    set -- env -i PATH="$PATH" GRID_HOME="$home" "$@"
    [ -z "$hands_over" ] ||
        set -- setpriv --reuid "$user" --regid "$(id -g "$user")" --init-groups "$@"
    "$@" 9>&-
}

# Says nothing, or on failure its last line.
quietly() { said=$("$@" 2>&1) || fail "$(printf '%s\n' "$said" | sed -n '$s/^\(grid: \)\?//p')"; }

# The running node's own release is the one that is sure to speak its protocol.
grid() {
    for program in "$folder/current/bin/grid" "$folder/releases/$release/bin/grid"; do
        [ ! -x "$program" ] || break
    done
    quietly as_user "$program" "$@"
}

# Each file is two lines: its name, and its bytes in base64. With no bytes it is removed.
put() {
    while IFS= read -r file && [ "$file" ] && IFS= read -r bytes; do
        printf '%s' "$bytes" | as_user sh -ec 'umask 077; mkdir -p "${1%/*}"; base64 -d >"$1.new"
            sync "$1.new"; mv "$1.new" "$1"; [ -s "$1" ] || rm "$1"' put "$home/$file"
    done
}

with_words() {
    while IFS= read -r word && [ "$word" ]; do set -- "$@" "$word"; done
    "$@"
}

inspect() {
    [ ! -d "$folder" ] || flock --shared "$folder" true
    say architecture "$(uname -m)"
    say time "$(date +%s)"
    say reached_from "$(echo "${SSH_CONNECTION:-}" | cut -d' ' -f1)"
    say reached_at "$(echo "${SSH_CONNECTION:-}" | cut -d' ' -f3)"
    say supervisor "$supervisor"
    say home "$home"
    ask has_release test -d "$folder/releases/$release"
    ask has_etcd sh -c 'command -v etcd && command -v etcdctl'
    [ -d "$home" ] || return 0
    owner=$(stat -c %U "$home")
    [ -z "$hands_over" ] || [ "$owner" = "$user" ] ||
        fail "its node runs as $owner: set user to that, or give the host another name"
    say cluster "$(as_user cat "$home/cluster" 2>/dev/null || true)"
    say port "$(as_user sed -n 's/^advertise = .*:\([0-9]*\)"$/\1/p' "$home/node/gridd.ini" 2>/dev/null)"
    say store "$(as_user cat "$home/node/store.url" 2>/dev/null || true)"
    as_user cat "$home/stamp" 2>/dev/null | sed 's/^/grid: /'
    ask running is_held "$home/node"
    ask has_store test -e "$home/node/store.db"
    ask has_joined test -e "$home/node/join.credential"
    ask etcd_running is_held "$home/etcd"
    ask has_etcd_data test -d "$home/etcd/data/member/wal"
}

check_ports() {
    for port; do
        ! grep -qsi ":$(printf %04X "$port") [0-9A-F:]* 0A " /proc/net/tcp /proc/net/tcp6 ||
            fail "port $port is in use: stop what listens there, or set port"
    done
}

# A node of its own, run for a moment, proves the libraries, Landlock and the settings at once.
check() {
    while [ ! -d "$parent" ]; do parent=$(dirname "$parent"); done
    folder=$(mktemp -d "$parent/.grid-check.XXXXXX") || fail "cannot write in $parent: set folder"
    home=$folder/home
    trap '(grid down) 2>/dev/null || true; rm -rf "$folder"' EXIT
    trap 'exit 1' HUP INT PIPE TERM
    chmod 755 "$folder"
    mkdir "$folder/current" "$home"
    if [ "$hands_over" ]; then
        id "$user" >/dev/null 2>&1 || user=nobody
        chown "$user" "$home"
    fi
    put
    with_words check_ports
    tar --no-same-owner -xzf - -C "$folder/current"
    lacking=$(cd "$folder/current" && ldd bin/* libexec/* 2>&1 | awk '/=> not found/ { print $1 }' |
        sort -u | xargs)
    [ -z "$lacking" ] || fail "it lacks the libraries $lacking"
    grid up
    grid run "$folder/current/lib/grid/plugins/demo.so" add 1 2
}

install() {
    if [ "$hands_over" ]; then
        id "$user" >/dev/null 2>&1 ||
            useradd --system --home-dir /nonexistent --shell /usr/sbin/nologin "$user"
        command install -d -m 700 -o "$user" -g "$(id -g "$user")" "$home"
    fi
    [ -e "$home/cluster" ] || [ ! -e "$home/node/gridd.ini" ] ||
        as_user cp "$home/node/gridd.ini" "$home/node/gridd.ini.before-deploy"
    put
    [ ! -d "$folder/releases/$release" ] || return 0
    rm -rf "$folder/releases/.new"
    mkdir -p "$folder/releases/.new"
    tar --no-same-owner -xzf - -C "$folder/releases/.new"
    sync -f "$folder/releases/.new"
    mv "$folder/releases/.new" "$folder/releases/$release"
}

quote() { printf '"%s"' "$(printf '%s' "$1" | sed 's/[\\"]/\\&/g; s/%/%%/g')"; }

# What the unit would hide or protect, and the node is to have. A grant is read:PATH or write:PATH.
lay_open() {
    for grant; do
        case $grant in write:*) printf 'ReadWritePaths=%s\n' "$(quote "${grant#*:}")" ;; esac
        case ${grant#*:}/ in
        /tmp/* | /var/tmp/*) echo PrivateTmp=no ;;
        /dev/*) printf '%s\n' PrivateDevices=no ProtectClock=no ;; # the second bars devices too
        esac
    done
}

# The shipped unit with this node's own paths. A user's manager cannot apply its confinement.
# usage: run_unit UNIT TYPE FOLDER COMMAND GRANT...
run_unit() {
    file=$units/$1.service
    mkdir -p "$units"
    {
        sed -E '1,/^\[Unit\]/{/^#/d}; /^\[Install\]/,$d
            /^(Type|User|StateDirectory|Environment|ExecStart|ExecStartPre)=/d
            s/^Description=.*/Description=%p, by grid deploy/' \
            "$folder/releases/$release/share/grid/gridd.service" |
            if [ "$hands_over" ]; then cat; else sed '/^# Confinement/,$d'; fi
        printf 'Type=%s\nExecStart=%s\nEnvironment=%s\n' "$2" "$4" "$(quote "GRID_HOME=$home")"
        printf 'WorkingDirectory=%s\n' "$3" | sed 's/%/%%/g'
        shift 4
        if [ "$hands_over" ]; then
            printf 'User=%s\n' "$user"
            lay_open "write:$home" "$@"
        fi
        printf '\n[Install]\nWantedBy=%s.target\n' "$target"
    } >"$file"
    [ "$hands_over" ] || loginctl enable-linger ||
        fail "the node would stop when you log out: have root run loginctl enable-linger $(id -un)"
    systemctl $scope daemon-reload
    systemctl $scope --quiet enable --now "${file##*/}" ||
        fail "$(journalctl $scope --no-pager -n 8 -o cat -u "${file##*/}")"
}

remove_unit() {
    [ "$units" ] && [ -e "$units/$1.service" ] || return 0
    systemctl $scope --quiet disable --now "$1.service"
    rm "$units/$1.service"
}

drain() {
    as_user rm -f "$home/stamp"
    with_words grid node drain
}

stop() {
    [ ! -d "$home" ] || as_user rm -f "$home/stamp"
    ! is_held "$home/node" || grid down
    remove_unit "$unit"
}

start() {
    ln -sfn "releases/$release" "$folder/current"
    if [ "$units" ]; then
        run_unit "$unit" notify "$home" "$(quote "$folder/current/bin/gridd")" "$@"
    else
        grid up
    fi
    find "$folder/releases" -mindepth 1 -maxdepth 1 ! -name "$release" -exec rm -rf {} +
}

restart() {
    stop
    put
    with_words start
}

etcd_stop() {
    remove_unit "$unit-etcd"
    is_held "$home/etcd" || return 0
    as_user sh -c 'kill "$(cat "$GRID_HOME/etcd/pid")"'
    flock --shared "$home/etcd" true
}

# It holds a lock on its folder, as a node does, which is how both are known to be running.
etcd_start() {
    put
    if [ "$units" ]; then
        run_unit "$unit-etcd" exec "$home/etcd" \
            "$(command -v flock) --no-fork . $(command -v etcd) --config-file config.json"
    else
        as_user setsid --fork sh -c 'cd "$GRID_HOME/etcd" && echo $$ >pid &&
            exec flock --no-fork . etcd --config-file config.json >>log 2>&1' </dev/null >/dev/null 2>&1
    fi
}

etcd_wipe() {
    etcd_stop
    as_user rm -rf "$home/etcd/data"
}

etcd_clear() {
    [ ! -e "$home/node/store.url" ] || fail "its node has moved to etcd meanwhile: run this again"
    etcd_wipe
}

etcd_join() {
    etcd_wipe
    etcd_start
}

etcd_control() {
    with_words quietly as_user ETCDCTL_API=3 etcdctl --cacert="$home/etcd/ca.pem" \
        --cert="$home/etcd/cert.pem" --key="$home/etcd/key.pem"
    printf '%s\n' "$said" | sed -n '/^{/!s/^/grid: /p'
}

demote() {
    stop
    etcd_stop
    as_user rm -rf "$home/etcd"
}

destroy() {
    stop
    etcd_stop
    rm -rf "$folder/releases" "$folder/current"
}

# An adopted home is the operator's own, with their keys in it.
erase() {
    destroy
    [ -z "$is_adopted" ] || rm -rf "$home/node" "$home/etcd" "$home/cluster"
    rm -rf "$folder"
}

# A change runs to its end though the operator has hung up, and the next run waits for it.
case $verb in
inspect | check | etcd_control | drain) ;;
*)
    trap '' HUP INT PIPE
    mkdir -p "$folder"
    exec 9<"$folder"
    flock 9
    ;;
esac
"$verb"
