//! Writes what was typed, and why it was refused, into a rendered page. Patterns can find the tags, since
//! our templates wrote them and users' text is escaped.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::{Captures, Regex};

use super::escaped;

static FORM: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?s)(<form[^>]*>(?:\s*<header>.*?</header>)?)(.*?)</form>"));
/// The tag, its attributes, and what it holds.
static CONTROL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?s)<(input)([^>]*)>()|<(select)([^>]*)>(.*?)</select>|<(textarea)([^>]*)>(.*?)</textarea>")
});

pub struct Refusal<'a> {
    /// The path that the form was posted to; none for a filter.
    pub action: Option<&'a str>,
    pub typed: Vec<(String, String)>,
    /// The field that `reason` is about. A form without it shows `detail`.
    pub field: &'a str,
    pub reason: &'a str,
    pub detail: &'a str,
}

impl Refusal<'_> {
    /// None if the page has no such form.
    pub fn refill(&self, page: &str) -> Option<String> {
        let forms = FORM.captures_iter(page).filter(|form| self.may_be(form));
        let likeness = |form: &Captures| {
            names(&form[2]).map(|name| if self.value(name).is_some() { 1 } else { -1 }).sum::<i32>()
        };
        let form = forms.max_by_key(likeness)?;
        let controls = form.get(2)?;
        let mut refilled = CONTROL.replace_all(controls.as_str(), |control: &Captures| self.control(control));
        if !names(controls.as_str()).contains(self.field) {
            let detail = escaped(&self.detail.replace('`', ""));
            refilled = format!(
                r#"<p id="refusal" class="notice bad sentence" role="alert" tabindex="-1" autofocus>{detail}</p>{refilled}"#
            )
            .into();
        }
        Some(open_details(&format!("{}{refilled}{}", &page[..controls.start()], &page[controls.end()..])))
    }

    fn may_be(&self, form: &Captures) -> bool {
        let is_posted = attribute(&form[1], "method") == Some("post");
        let target = attribute(&form[1], "action").and_then(|action| action.split('?').next());
        match self.action {
            // The form's address has the site's sub-path in front.
            Some(action) => is_posted && target.is_some_and(|target| target.ends_with(action)),
            None => {
                !is_posted && attribute(&form[1], "role").is_none() && names(&form[2]).contains(self.field)
            }
        }
    }

    fn value(&self, name: &str) -> Option<String> {
        self.typed.iter().find(|(key, _)| key == name).map(|(_, value)| escaped(value))
    }

    fn was_sent(&self, name: &str, value: &str) -> bool {
        self.typed.iter().any(|(key, typed)| key == name && escaped(typed) == value)
    }

    fn control(&self, control: &Captures) -> String {
        static OPTION: LazyLock<Regex> = LazyLock::new(|| pattern(r"<option([^>]*)>([^<]*)"));
        let (whole, [tag, attributes, content]) = control.extract();
        let Some(name) = attribute(attributes, "name") else { return whole.into() };
        let (mut attributes, mut content) = (without(attributes, "autofocus"), content.to_owned());
        let chosen = |attributes: &str, mark: &str, default: &str| {
            let is_chosen = self.was_sent(name, attribute(attributes, "value").unwrap_or(default));
            without(attributes, mark) + &if is_chosen { format!(" {mark}") } else { String::new() }
        };
        match (attribute(&attributes, "type").unwrap_or(tag), self.value(name)) {
            ("checkbox" | "radio", _) => attributes = chosen(&attributes, "checked", "on"),
            ("password" | "file", _) | (_, None) => {}
            ("select", _) => {
                let option =
                    |it: &Captures| format!("<option{}>{}", chosen(&it[1], "selected", &it[2]), &it[2]);
                content = OPTION.replace_all(&content, option).into();
            }
            // A browser drops the first line break.
            ("textarea", Some(value)) => content = format!("\n{value}"),
            (_, Some(value)) => attributes = format!(r#"{} value="{value}""#, without(&attributes, "value")),
        }
        let mut reason = String::new();
        if name == self.field {
            attributes += r#" aria-invalid="true" aria-describedby="refusal" autofocus"#;
            reason = format!(
                r#"<small id="refusal" class="sentence" role="alert">{}</small>"#,
                escaped(self.reason)
            );
        }
        match tag {
            "input" => format!("<input{attributes}>{reason}"),
            _ => format!("<{tag}{attributes}>{content}</{tag}>{reason}"),
        }
    }
}

/// Unfolds whatever would hide the reason.
fn open_details(page: &str) -> String {
    static TAG: LazyLock<Regex> = LazyLock::new(|| pattern(r#"<details[^>]*>|</details>| id="refusal""#));
    let mut around = Vec::new();
    for tag in TAG.find_iter(page).take_while(|tag| tag.as_str().starts_with('<')) {
        if tag.as_str().starts_with("</") {
            around.pop();
        } else {
            around.push(tag);
        }
    }
    let mut page = page.to_owned();
    for tag in around.iter().rev() {
        page.replace_range(
            tag.range(),
            &format!("{} open>", without(tag.as_str().trim_end_matches('>'), "open")),
        );
    }
    page
}

fn names(controls: &str) -> impl Iterator<Item = &str> {
    CONTROL.captures_iter(controls).filter_map(|control| attribute(control.extract::<3>().1[1], "name"))
}

static ATTRIBUTE: LazyLock<Regex> = LazyLock::new(|| pattern(r#"\s+([\w-]+)(?:="([^"]*)")?"#));

fn attribute<'a>(attributes: &'a str, name: &str) -> Option<&'a str> {
    Some(ATTRIBUTE.captures_iter(attributes).find(|found| &found[1] == name)?.get(2)?.as_str())
}

fn without(attributes: &str, name: &str) -> String {
    let kept = |found: &Captures| if &found[1] == name { String::new() } else { found[0].to_owned() };
    ATTRIBUTE.replace_all(attributes, kept).into()
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}
