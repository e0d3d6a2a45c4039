//! Finds tokens, keys and passwords in what a job printed.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::OnceLock;

use itertools::Itertools;
use regex::bytes::{Regex, RegexBuilder};

use crate::mask::mask;

const HIDDEN: &str = "[secret]";
/// A shorter secret is hidden where it was printed, and not looked for elsewhere.
const SHORTEST_SOUGHT: usize = 4;

/// Pieces of patterns. A masked message has `#` for digits.
const PIECES: [(&str, &str); 3] = [
    // Between a name and its value, in a shell, JSON, YAML, Python, Perl or Ruby.
    ("%is", r#"(?:\\?['"]\]?)?[ \t]*(?:=>|[=:])[ \t]*"#),
    ("%value", r#"(?:b?\\?'([^'\n]+)|\\?"([^"\n]+)|([^\s'"=]\S*))"#),
    ("%token", r"[\w#.~+/=%|:-]"),
];

/// What stands after a secret's name when there is no secret.
const NO_SECRETS: [&str; 12] = [
    "none",
    "null",
    "true",
    "false",
    "no",
    "not",
    "the",
    "invalid",
    "required",
    "command",
    "permission",
    "authentication",
];

/// One way in which secrets are printed.
struct Shape {
    /// A match holds one of these, in any case. Most texts hold none, and cost no pattern.
    cues: &'static [&'static str],
    /// Its one group that takes part is the secret.
    pattern: &'static str,
    is_secret: fn(&str) -> bool,
}

const SHAPES: [Shape; 16] = [
    Shape {
        cues: &["private key"],
        pattern: r"(-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?s:.*?)(?:-----END [A-Z ]*-----|$))",
        is_secret: is_value,
    },
    Shape {
        cues: &["private key"],
        pattern: r"(?m)((?:^\S*[ \t]*[A-Za-z0-9+/=]+\n)+)\S*[ \t]*-----END [A-Z ]*PRIVATE KEY",
        is_secret: is_value,
    },
    Shape { cues: &["akia", "asia"], pattern: r"\b((?:AKIA|ASIA)[0-9A-Z]{16})\b", is_secret: is_value },
    Shape {
        cues: &["hf_", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "npm_", "gsk_", "k_live_", "k_test_"],
        pattern: r"(?:\b|_)((?:gh[pousr]|hf|npm|gsk|[rs]k_live|[rs]k_test)_[0-9A-Za-z#]{16,})",
        is_secret: is_value,
    },
    Shape {
        cues: &["_pat_", "wandb_v", "glpat-", "nvapi-", "pypi-ag", "sk-", "aiza", "ya29.", "hvs.", "xox"],
        pattern: r"\b((?:github_pat_|dckr_pat_|wandb_v[1#]_|glpat-|nvapi-|pypi-Ag|sk-|AIza|ya29\.|hvs\.)[\w#-]{20,}|xox[a-z]-[\w#-]{10,})",
        is_secret: is_value,
    },
    Shape { cues: &["eyj"], pattern: r"\b(eyJ[\w#-]{8,}\.[\w#.-]*)", is_secret: is_value },
    Shape { cues: &["rapsheet_"], pattern: r"\b(rapsheet_[0-9a-f#]{16,})", is_secret: is_value },
    Shape {
        cues: &["://", "hooks.slack.com/"],
        pattern: r#"://[\w.%+@-]*:([^\s/'"]+)@|://([\w-]{20,})@|hooks\.slack\.com/([\w#/-]+)|(?i:[?&](?:key|sig|(?:x-amz-|x-goog-)?signature))=([\w#.~+/=%-]{12,})"#,
        is_secret: is_value,
    },
    // A masked message has lost the start of its URLs.
    Shape { cues: &[":#:"], pattern: r"[a-z]:#:([^\s@]+)@", is_secret: is_value },
    Shape {
        cues: &["authorization", "bearer", "cookie"],
        pattern: r#"(?i)(?:\bauthorization%is['"]?(?:(?:basic|token) +)?|\bbearer +)(%token{12,})|\bcookie%is['"]?(\w+=[^\n'"]+)"#,
        is_secret: is_value,
    },
    // A variable of the environment.
    Shape {
        cues: &["token", "secret", "pass", "pw", "key", "cred", "auth", "_pat", "jwt"],
        pattern: r#"(?:(?:TOKEN|SECRET|PASSW(?:OR)?D|API_?KEY)(?:_[A-Z0-9#]+)*|_(?:KEY|PASS|PWD?|AUTH|PAT|JWT|CREDS)|\b(?:DB|SSH)?PASS)[0-9#]*(?:=|\\?['"]\]? ?[=:] ?)%value"#,
        is_secret: is_setting,
    },
    Shape {
        cues: &["pass", "secret", "pwd"],
        pattern: r#"(?i)(?:(?:password|(?:^|[^/])passwd|passphrase|secret|[;_]pwd|_pass)%is|password +(?-i:is|was):? +)%value|password +(?:'([^'\n]+)'|"([^"\n]+)")"#,
        is_secret: is_value,
    },
    // A parser's token, or a tokenizer's, is short.
    Shape {
        cues: &["token", "key", "credential"],
        pattern: r#"(?i)(?:token|credentials?|(?:api|access|secret|account|private|license|auth)[ _-]?key)(?:%is\\?['"]?([\w#]%token{11,})|=\\?['"]?([\w#]%token{5,}))"#,
        is_secret: is_setting,
    },
    // A sentence, such as an exception's.
    Shape {
        cues: &["token", "key", "secret", "password", "credential"],
        pattern: r#"(?i)(?:token|secret|password|credentials?|(?:api|access)[ _-]?key)(?: [a-z]+){0,3}[ :=(\['"`<]+([\w+=-]{12,}(?:[./][\w+=-]{8,})*)"#,
        is_secret: looks_random,
    },
    // A command line, perhaps as a list.
    Shape {
        cues: &["token", "key", "secret", "passw"],
        pattern: r#"--(?:[\w-]*[_-])?(?:token|secret|passw(?:or)?d|(?:api|access|secret)[_-]?key)(?:['"], |[ =]+)(?:'([^'\n]+)|"([^"\n]+)|([^\s'"-]\S*))"#,
        is_secret: is_value,
    },
    Shape {
        cues: &["sshpass", "curl", "login", "mysql"],
        pattern: r"(?:\bsshpass +-p *|\bcurl\b[^\n]* (?:-u|--user) +[^\s:]+:|\b(?:docker|podman|registry) login\b[^\n]* -p +|\bmysql\w* (?:[^\n]* )?-p)%value|\bwandb login +(?:--\w+ +)*([\w-]{20,})",
        is_secret: is_value,
    },
];

fn is_value(text: &str) -> bool {
    !text.is_empty() && !NO_SECRETS.iter().any(|word| word.eq_ignore_ascii_case(text))
}

/// `TOKEN_LIMIT=4096` and `TOKEN_FILE=/etc/token` hold no secret, but a key in base64 may start with a slash.
fn is_setting(text: &str) -> bool {
    let is_small_number = text.len() <= 5 && text.bytes().all(|byte| byte.is_ascii_digit());
    let is_path = text.starts_with(['/', '~']) && !text.contains(|c: char| c.is_ascii_uppercase());
    is_value(text) && !is_small_number && !is_path
}

/// Whether digits stand among its letters, as they seldom do in a name.
fn looks_random(text: &str) -> bool {
    let changes = text.bytes().tuple_windows().filter(|(a, b)| a.is_ascii_digit() != b.is_ascii_digit());
    changes.count() >= 3
}

fn compile(shape: &Shape) -> Regex {
    let pattern =
        PIECES.iter().fold(shape.pattern.to_owned(), |pattern, (name, piece)| pattern.replace(name, piece));
    RegexBuilder::new(&pattern).unicode(false).build().expect("a valid pattern")
}

/// Where the secrets are, in order and apart.
fn find(text: &str) -> Vec<Range<usize>> {
    static COMPILED: [OnceLock<Regex>; SHAPES.len()] = [const { OnceLock::new() }; SHAPES.len()];
    let lower = text.to_ascii_lowercase();
    let mut found = Vec::new();
    for (shape, compiled) in SHAPES.iter().zip(&COMPILED) {
        if !shape.cues.iter().any(|cue| lower.contains(cue)) {
            continue;
        }
        for groups in compiled.get_or_init(|| compile(shape)).captures_iter(text.as_bytes()) {
            let Some(group) = groups.iter().skip(1).flatten().next() else { continue };
            let value = text[group.range()].trim_end_matches([',', ';', ':', '.', ')', '}', '\'', '"', '\\']);
            if (shape.is_secret)(value) {
                found.push(group.start()..group.start() + value.len());
            }
        }
    }
    let join = |a: Range<usize>, b: Range<usize>| {
        if b.start <= a.end { Ok(a.start..a.end.max(b.end)) } else { Err((a, b)) }
    };
    found.into_iter().sorted_by_key(|range| range.start).coalesce(join).collect()
}

/// The text with `[secret]` for each token, key and password, and with as many lines as before.
///
/// ```
/// assert_eq!(rapsheet_ingest::hide_secrets("+ DB_PASSWORD=hunter2 ./load"), "+ DB_PASSWORD=[secret] ./load");
/// ```
pub fn hide_secrets(text: &str) -> Cow<'_, str> {
    let (mut hidden, mut done) = (String::new(), 0);
    for secret in find(text) {
        hidden.push_str(&text[done..secret.start]);
        done = secret.end;
        hidden.push_str(
            &text[secret].split('\n').map(|line| if line.is_empty() { "" } else { HIDDEN }).join("\n"),
        );
    }
    if done == 0 { text.into() } else { (hidden + &text[done..]).into() }
}

/// Hides the secrets in an extract of `printed`, which may be masked, or cut from the name that gave one away.
pub(crate) fn hide_in_extract(extract: &str, printed: &str) -> String {
    let secrets = find(printed).into_iter().map(|secret| &printed[secret]);
    let spellings = secrets.flat_map(|secret| [secret.to_owned(), mask(secret)]);
    let sought = spellings.filter(|spelling| spelling.len() >= SHORTEST_SOUGHT);
    let extract = sought.fold(extract.to_owned(), |extract, spelling| {
        extract.split(HIDDEN).map(|part| part.replace(&spelling, HIDDEN)).join(HIDDEN)
    });
    hide_secrets(&extract).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `%` stands for a secret's random part, and in `expected` for what replaces a secret.
    #[track_caller]
    fn check(text: &str, expected: &str) {
        let expected = expected.replace('%', HIDDEN);
        assert_eq!(hide_secrets(&text.replace('%', &"aB3d".repeat(9))), expected);
        assert_eq!(hide_secrets(&expected), expected);
    }

    #[test]
    fn tokens_are_known_by_their_prefixes() {
        for token in ["ghp_%", "hf_%", "hf_aB#d%", "github_pat_1_%", "sk-proj-%", "xoxb-1-%", "eyJ%.%.%"] {
            check(&format!("refused ({token}), é"), "refused (%), é");
        }
        check(&format!("key AKIA{}.", "Q7".repeat(8)), "key %.");
        check(&format!("rapsheet_{}", "0f".repeat(16)), "%");
    }

    #[test]
    fn a_private_key_is_hidden_whichever_part_is_shown() {
        check("a\n-----BEGIN RSA PRIVATE KEY-----\n%\n-----END RSA PRIVATE KEY-----\nb", "a\n%\n%\n%\nb");
        check("-----BEGIN PRIVATE KEY-----\n% and cut short", "%\n%");
        check("%\nQq==\n-----END PRIVATE KEY-----\nb", "%\n%\n-----END PRIVATE KEY-----\nb");
    }

    #[test]
    fn values_are_known_by_what_precedes_them() {
        for text in [
            "https://u1:%@example.org/a",
            "git clone https://%@example.org/a",
            "GET https://example.org/a?X-Amz-Signature=%&b=1",
            "{'Authorization': 'Bearer %'}",
            "Authorization: Basic %",
            "WANDB_API_KEY=% AWS_SECRET_ACCESS_KEY=% SLURM_JWT=% SECRET_KEY_BASE=%",
            "declare -x MY_KEY=\"%\"",
            "environ({'S3_KEY': '%', 'USER': 'u1'})",
            "login --token % -v --hf_token=% --password '%'",
            "Command '['fetch', '--api-key', '%']' returned 1",
            "ValueError: Invalid token % for this repository",
            "AuthenticationError: Incorrect API key provided: %.",
            "login(token='%')",
            "curl -s -u u1:% example.org; sshpass -p % ssh a; wandb login %",
        ] {
            check(text, text);
        }
    }

    #[test]
    fn a_named_secret_may_be_short_and_hold_anything() {
        check(
            "HF_TOKEN=abc DB_PASS=a&b DB_PASSWORD=1234 PGPASSWORD=pä$$ psql",
            "HF_TOKEN=% DB_PASS=% DB_PASSWORD=% PGPASSWORD=% psql",
        );
        check(r#"{"password": "two words", "a": 1}"#, r#"{"password": "%", "a": 1}"#);
        check("https://u1:p@ss@example.org/a", "https://u1:%@example.org/a");
        check("wrong password 'swordfish' for u1", "wrong password '%' for u1");
        check("Server=db;Uid=u1;Pwd=swordfish", "Server=db;Uid=u1;Pwd=%");
    }

    #[test]
    fn ordinary_errors_stay() {
        for text in [
            "hf_hub_download() failed: unexpected token: EOF",
            "task-runner-of-the-second-stage at http://example.org:8080/a@b",
            "KeyError: 'pad_token', max_tokens=128, invalid password",
            "PWD=/home/u1 OLDPWD=/tmp TOKENIZERS_PARALLELISM=false TOKEN_LIMIT=4096 HF_TOKEN_PATH=/etc/hf",
            "cat: /etc/passwd: Input/output error",
            "from_pretrained(token=None, eos_token='</s>')",
            "line 3: HF_TOKEN: unbound variable",
            "syntax error near unexpected token `newline'",
            "Missing key model.layers.0.self_attn.q_proj.weight, token type_embeddings_v2",
        ] {
            assert_eq!(hide_secrets(text), text);
        }
    }
}
