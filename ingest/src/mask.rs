//! Reduces a message to what two occurrences of one failure have in common.

const MAX_LENGTH: usize = 200;
const MASK: &str = "#";

/// A small number after one of these words tells failures apart.
const NUMBERED: [&str; 8] = ["code", "errno", "error", "errorcode", "severe", "signal", "status", "xid"];

/// A message without its hosts, ranks, addresses, times, sizes and directories, each of which becomes `#`.
/// Error numbers and the names of libraries stay.
///
/// ```
/// let masked = rapsheet_ingest::mask("rank 12 on gpu-07: [Errno 5] reading /data/run4/mesh.h5 at 0x7f3a");
/// assert_eq!(masked, "rank # on #: [Errno 5] reading mesh.h# at #");
/// ```
pub fn mask(message: &str) -> String {
    let in_word = |c: char| c.is_alphanumeric() || "_-+./~".contains(c);
    let (mut masked, mut rest, mut previous) = (String::new(), message.trim(), "");
    while masked.len() < MAX_LENGTH
        && let Some(first) = rest.chars().next()
    {
        let run = &rest[..rest.find(|c| !in_word(c)).unwrap_or(rest.len())];
        let word = if run.contains(char::is_alphanumeric) { run.trim_end_matches('.') } else { run };
        if !word.is_empty() {
            push_word(&mut masked, word, previous);
            previous = word;
        } else if !first.is_whitespace() && !first.is_control() {
            masked.push(first);
        } else if !masked.ends_with(' ') {
            masked.push(' ');
        }
        rest = &rest[word.len().max(first.len_utf8())..];
    }
    masked.truncate(masked.floor_char_boundary(MAX_LENGTH));
    masked.trim().to_owned()
}

fn push_word(masked: &mut String, word: &str, previous: &str) {
    let is_path = word.starts_with(['/', '~', '.']) && word.contains('/') || word.matches('/').count() > 1;
    let word = if is_path { word.rsplit('/').next().unwrap_or(word) } else { word };
    let is_code = word.len() <= 4
        && word.parse::<i16>().is_ok()
        && NUMBERED.iter().any(|label| label.eq_ignore_ascii_case(previous));
    let is_library = word.starts_with("lib") && word.contains(".so");
    let has_digit = word.contains(|c: char| c.is_ascii_digit());
    let has_extension = word.rsplit_once('.').is_some_and(|(stem, extension)| {
        !stem.contains('.')
            && extension.starts_with(|c: char| c.is_ascii_alphabetic())
            && extension.len() <= 4
    });
    let is_nan = word.eq_ignore_ascii_case("nan") && masked.trim_end().ends_with(['=', '#']);
    if is_path && !has_extension && !is_library || is_nan {
        push_mask(masked);
    } else if is_code || is_library || !has_digit {
        masked.push_str(word);
    } else if has_extension || word.contains('_') {
        // A file or an identifier: its letters mean something.
        word.chars().for_each(|c| if c.is_ascii_digit() { push_mask(masked) } else { masked.push(c) });
    } else {
        push_mask(masked);
    }
}

/// Lists and times fold into one mask, whatever their length.
fn push_mask(masked: &mut String) {
    let before_separators = masked.trim_end_matches([' ', ',', ':']);
    if before_separators.ends_with(MASK) {
        masked.truncate(before_separators.len());
    } else {
        masked.push_str(MASK);
    }
}

#[cfg(test)]
mod tests {
    use super::mask;

    #[test]
    fn what_varies_between_runs_is_masked() {
        for (a, b) in [
            ("shape [4, 128, 7] on gpu-a-01", "shape [16, 2] on cn9"),
            ("cannot open /scratch/u1/run/in.nc", "cannot open /home/u2/in.nc"),
            ("no directory /scratch/u1/a", "no directory /work/b/"),
            ("dt = -1.5e-03 at 12:01:59", "dt  =  NaN at 2031-01-02 03:04:05"),
            ("peer n1.example.org (0x7ffe12)", "peer 10.0.0.7 (0xdeadbeef)"),
        ] {
            assert_eq!(mask(a), mask(b));
        }
    }

    #[test]
    fn what_tells_failures_apart_stays() {
        for (a, b) in [
            ("[Errno 5] read", "[Errno 28] read"),
            ("got signal 11", "got signal 7"),
            ("/opt/lib/libhdf5.so.200 is broken", "/opt/lib/libfftw3.so.3 is broken"),
            ("KeyError: 'rate'", "KeyError: 'size'"),
            ("in solve_2d", "in remap_2d"),
        ] {
            assert_ne!(mask(a), mask(b));
        }
    }
}
