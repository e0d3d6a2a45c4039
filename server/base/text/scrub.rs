use rapsheet_ingest::hide_secrets;

/// Text that users or staff wrote, without secrets, nor control characters that would reach a terminal.
pub fn scrubbed(text: &str) -> String {
    hide_secrets(text).chars().filter(|&c| !c.is_control() || matches!(c, '\n' | '\t')).collect()
}

/// Text on one line, in which a chat or a ticket system finds nobody to notify and nothing to link.
/// Spaces of no width do that.
pub fn defused(text: &str) -> String {
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    line.replace('@', "@\u{200b}").replace("://", ":\u{200b}//").replace("www.", "www\u{200b}.")
}
