//! Settings for LDAP and OIDC. `tests/browser` signs in against real ones.

use super::refusal_of;
use crate::support::{Database, rapsheet};

const LDAP: &str = "--ldap-url ldap://127.0.0.1 --ldap-user-base dc=org";
const OIDC: &str = "--oidc-issuer https://localhost --oidc-client-id rapsheet";

#[test]
fn unsafe_or_useless_settings_stop_the_start() {
    let database = Database::migrated();
    for (flags, cause) in [
        (LDAP.into(), "nobody could sign in"),
        ("--staff-group ops".into(), "only with --ldap-url or --oidc-issuer"),
        (format!("{LDAP} --staff-group ops"), "whole DN"),
        (format!("{LDAP} --everyone-is-owner --ldap-bind-dn cn=a"), "needs RAPSHEET_LDAP_PASSWORD"),
        (
            format!("{LDAP} --everyone-is-owner --ldap-bind-dn cn=a --ldap-password-file /dev/null"),
            "is empty",
        ),
        (format!("{LDAP} --everyone-is-owner --ldap-user-filter (a=b"), "no LDAP filter"),
        (format!("{LDAP} --everyone-is-owner --group-grace 5m"), "twice --group-recheck"),
        (format!("{LDAP} --everyone-is-owner --public-url http://hpc.example.org"), "unencrypted"),
        (format!("{LDAP} {OIDC}"), "cannot be used with"),
        (format!("{OIDC} --staff-group ops"), "needs RAPSHEET_OIDC_SECRET"),
        (format!("{OIDC} --everyone-is-owner"), "owners need --oidc-cluster-user-claim"),
        ("--oidc-issuer http://id.example.org --oidc-client-id a".into(), "must start with https://"),
    ] {
        let mut serve = rapsheet();
        serve.args(["serve", "--listen", "127.0.0.1:0"]).args(flags.split(' '));
        let refusal = refusal_of(serve.env("DATABASE_URL", &database.url).env("RAPSHEET_LDAP_PASSWORD", ""));
        assert!(refusal.contains(cause), "{flags}: {refusal}");
    }
}
