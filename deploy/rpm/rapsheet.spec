# deploy/build-rpm lays out the files, and defines `staged` and `rapsheet_version`.

# The files are final, and the same on whatever system packs them.
%global __os_install_post %{nil}
%global debug_package %{nil}
%global _build_id_links none
%global _binary_payload w6.gzdio
# SHA-256, without which a host in FIPS mode refuses the package.
%global _binary_filedigest_algorithm 8

Name: rapsheet
Version: %{rapsheet_version}
Release: 1
Summary: Failure tracker for HPC and AI clusters
License: MIT OR Apache-2.0
Requires(post): shadow-utils
Recommends: ca-certificates
# Only the server's host needs it, and RHEL's default one is too old.
Suggests: postgresql-server >= 14

%description
rapsheet finds the root error in a failed job's log and the node that it came
from, keeps each node's history, and lists the repeat offenders. This package
holds the server, the collector and the commands for users.

%install
mkdir -p %{buildroot}
cp -a %{staged}/. %{buildroot}

%post
getent passwd rapsheet >/dev/null ||
    useradd --system --user-group --home-dir /var/lib/rapsheet --shell /sbin/nologin rapsheet
# Commands that root runs then leave the data in the service's hands. No package owns it, so none deletes it.
[ -e /var/lib/rapsheet ] || install -d -m 700 -o rapsheet -g rapsheet /var/lib/rapsheet
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || :
    systemctl try-restart rapsheet.service rapsheet-collect.service || :
fi

%preun
if [ "$1" = 0 ] && [ -d /run/systemd/system ]; then
    systemctl disable --now rapsheet.service rapsheet-collect.service || :
fi

%postun
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || :
fi

%files
/usr/bin/rapsheet
/usr/lib/systemd/system/*.service
%dir /etc/rapsheet
%config(noreplace) /etc/rapsheet/*.env
/usr/share/rapsheet
/usr/share/bash-completion/completions/rapsheet
/usr/share/zsh/site-functions/_rapsheet
/usr/share/fish/vendor_completions.d/rapsheet.fish
%doc /usr/share/man/man1/*
%docdir /usr/share/doc/rapsheet
/usr/share/doc/rapsheet
