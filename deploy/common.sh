# shellcheck shell=sh
# What the scripts that build share. They set `source` to the root of the checkout first.

# install_packages DEBIAN_NAME RPM_NAME
install_packages() {
    sudo=$([ "$(id -u)" = 0 ] || echo sudo)
    if command -v apt-get >/dev/null; then
        $sudo apt-get update -qq
        $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$1"
    else
        $sudo dnf install -qy "$2"
    fi >&2
}

# stage BINARY ROOT: lays out the files of a package, and sets `version`.
stage() {
    [ -x "$1" ] || { echo "$1 is no program" >&2 && exit 1; }
    command -v strip >/dev/null || install_packages binutils binutils
    deploy=${source:?}/deploy share=$2/usr/share rapsheet=$2/usr/bin/rapsheet

    install -D -s "$1" "$rapsheet"
    install -D -m 644 -t "$2/usr/lib/systemd/system" "$deploy"/*.service
    # The first two may come to hold a token or a password. Every user's commands read the third.
    install -D -m 600 -t "$2/etc/rapsheet" "$deploy/server.env" "$deploy/collect.env"
    install -D -m 644 -t "$2/etc/rapsheet" "$deploy/client.env"
    install -D -m 644 -t "$share/rapsheet/pbs" "$deploy/pbs/rapsheet_hook.py"
    install -D -t "$share/rapsheet/lsf" "$deploy/lsf/rapsheet-post-exec"

    "$rapsheet" manual pages "$share/man/man1" >&2
    gzip -9n "$share"/man/man1/*
    mkdir -p "$share/bash-completion/completions" "$share/zsh/site-functions" "$share/fish/vendor_completions.d"
    "$rapsheet" manual completions bash >"$share/bash-completion/completions/rapsheet"
    "$rapsheet" manual completions zsh >"$share/zsh/site-functions/_rapsheet"
    "$rapsheet" manual completions fish >"$share/fish/vendor_completions.d/rapsheet.fish"

    install -D -m 644 -t "$share/doc/rapsheet" "$source/README.md" "$source/CHANGELOG.md"
    cp -R --no-preserve=mode "$source/docs" "$share/doc/rapsheet"
    cat "$source"/LICENSE* >"$share/doc/rapsheet/copyright"

    # shellcheck disable=SC2034
    version=$("$rapsheet" --version | cut -d' ' -f2)
}
