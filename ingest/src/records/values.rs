//! Numbers, ids and exit codes as schedulers print them and as spreadsheets rewrite them.

use std::sync::LazyLock;

use chrono::TimeDelta;
use regex::Regex;

use super::quoted;
use crate::job::JobId;

/// What a shell adds to a signal's number to make an exit code.
pub const SIGNAL_BASE: i32 = 128;

/// Slurm's `NO_VAL`. It and the number after it stand for no value.
pub const SLURM_NO_VALUE: i64 = 0xffff_fffe;

/// A whole number, also as `12.0`, `1.2E+03` or `1,200`.
pub fn whole<T: TryFrom<i64>>(text: &str) -> Result<T, String> {
    static GROUPED: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^[1-9][0-9]{0,2}(?:[,'\s][0-9]{3})+$").expect("a valid pattern"));
    let rewritten = || {
        if GROUPED.is_match(text) {
            return text.replace(|c: char| !c.is_ascii_digit(), "").parse().ok();
        }
        // 1.000 is one in some countries and a thousand in others.
        if text.ends_with(".000") {
            return None;
        }
        let number = text.parse::<f64>().ok()?;
        (number.fract() == 0.0 && number.abs() < 1e15).then_some(number as i64)
    };
    let number = text.parse::<i64>().ok().or_else(rewritten);
    number
        .and_then(|number| T::try_from(number).ok())
        .ok_or_else(|| format!("{} is no whole number in range: write plain digits", quoted(text)))
}

/// A count. Without `--noconvert`, `sacct` prints 2048 as `2K`, and rounds others, as in `1.95K`.
pub fn count(text: &str) -> Result<Option<u32>, String> {
    match text.strip_suffix('K').filter(|number| number.parse::<f64>().is_ok()) {
        Some(number) => Ok(number.parse::<u32>().ok().and_then(|number| number.checked_mul(1024))),
        None => whole(text).map(|count| Some(count).filter(|&count| count > 0)),
    }
}

/// An exit code, plain or as Slurm's `code:signal`, which a spreadsheet may pad to `0:15:00`.
pub fn exit_code(text: &str) -> Result<i32, String> {
    let mut parts = text.split(':');
    let code = whole::<i32>(parts.next().unwrap_or_default());
    match (code, parts.next().map_or(Ok(0), whole::<u8>)) {
        (Ok(code), Ok(0)) => Ok(code),
        (Ok(_), Ok(signal)) => Ok(SIGNAL_BASE + i32::from(signal)),
        _ => Err(format!("{} is no exit code: write a number, or code:signal", quoted(text))),
    }
}

/// A duration as seconds or as `[[days-]hours:]minutes:seconds`.
pub fn duration(text: &str) -> Option<TimeDelta> {
    let (days, clock) = text.split_once('-').unwrap_or(("0", text));
    let add = |sum: i64, part: &str| sum.checked_mul(60)?.checked_add(part.parse::<u32>().ok()?.into());
    let seconds = TimeDelta::try_seconds(clock.split(':').try_fold(0, add)?)?;
    seconds.checked_add(&TimeDelta::days(days.parse::<u16>().ok()?.into()))
}

/// A job's or a step's id.
pub fn job_id(text: &str) -> Result<JobId, String> {
    let digits;
    let text = match text.split_once(['E', 'e']) {
        Some((mantissa, exponent)) if exponent.starts_with('+') && mantissa.parse::<f64>().is_ok() => {
            digits = whole::<u64>(text)?.to_string();
            if mantissa.bytes().filter(u8::is_ascii_digit).count() < digits.len() {
                return Err(format!("{} was rounded by a spreadsheet: format ids as text", quoted(text)));
            }
            &digits
        }
        _ => text,
    };
    let uncut;
    let text = match text.strip_suffix('+') {
        Some(start) => {
            uncut = complete_step(start)
                .ok_or_else(|| format!("{} is cut short: run sacct with -P", quoted(text)))?;
            &uncut
        }
        None => text,
    };
    if text.contains(',') && !text.contains('[') {
        return whole::<u64>(text)?.to_string().parse::<JobId>().map_err(|error| error.to_string());
    }
    text.parse::<JobId>().map_err(|error| error.to_string())
}

/// Slurm's raw id is a plain number, so anything else is a spreadsheet's doing.
pub fn raw_job_id(text: &str) -> Result<JobId, String> {
    let id = job_id(text)?;
    let is_grouped = id.step().is_some_and(|step| step.len() == 3 && step.starts_with('0'));
    if is_grouped || !id.job().bytes().all(|byte| byte.is_ascii_digit()) {
        return Err(format!("{} is no raw job id: write plain digits", quoted(text)));
    }
    Ok(id)
}

/// `7.batch` for `7.ba`, as a narrow column leaves it.
fn complete_step(start: &str) -> Option<String> {
    let (job, step) = start.split_once('.').filter(|(_, step)| !step.is_empty())?;
    let step = ["batch", "extern", "interactive"].into_iter().find(|name| name.starts_with(step))?;
    Some(format!("{job}.{step}"))
}
