use serde_json::Value;

use super::*;

const LOG: &str = "/clusters/c1/jobs/1/logs/out%20file";
const CHUNK: usize = 1 << 20;

fn holding(log: impl AsRef<[u8]>) -> Server {
    let server = Server::start();
    server.put_log(LOG, log).ok();
    server
}

fn numbers(page: &Html) -> Vec<usize> {
    texts(page, ".line > a").iter().map(|number| number.parse().unwrap()).collect()
}

/// The numbers of the lines that the pages of a search list, and how many pages that takes.
fn search(server: &Server, text: &str) -> (Vec<usize>, usize) {
    let (mut next, mut found, mut pages) = (Some(format!("{LOG}?q={text}")), Vec::new(), 0);
    while let Some(path) = next {
        let page = server.page(&path);
        found.extend(numbers(&page));
        (next, pages) = (attributes(&page, "a[rel=next]", "href").pop(), pages + 1);
    }
    (found, pages)
}

#[test]
fn any_line_opens_and_leads_on_both_ways() {
    let steps: String = (1..200_000).map(|step| format!("step {step}\n")).collect();
    let server = holding(steps + &ecc_error("n02"));
    let at_cause = server.page(LOG);
    assert_eq!(attributes(&at_cause, ".line.cause", "id"), ["L200000"]);
    assert_eq!(attributes(&at_cause, ".line.fallout", "id"), ["L200001"]);
    assert_eq!(texts(&at_cause, ".mark"), ["cause", "fallout"]);
    assert!(attributes(&at_cause, "a[rel=next]", "href").is_empty());

    let page = server.page(&format!("{LOG}?line=123456"));
    assert_eq!(text(&page, "#L123456 > span"), "step 123456");
    let [before, after] = ["a[rel=prev]", "a[rel=next]"]
        .map(|link| numbers(&server.page(attributes(&page, link, "href")[0].split('#').next().unwrap())));
    let all = [before, numbers(&page), after].concat();
    assert!(all.len() > 600 && all.windows(2).all(|pair| pair[0] + 1 == pair[1]));
    assert_eq!(server.get(&format!("{LOG}/lines?line=999999999"))["focus"], 200_001);
    assert_eq!(server.get(&format!("{LOG}/lines?from=-5"))["lines"][0]["text"], "step 1");
    server.api("GET", &format!("{LOG}/lines?from=1&to=2"), Value::Null).problem(422);
    assert_eq!(attributes(&page, "a[download]", "href"), [format!("/api/v1{LOG}?run=1")]);
}

#[test]
fn any_bytes_are_shown_as_text() {
    let server = holding(b"\x1b[31mred\x1b[0m\r\na\0b\xff\n10%\r99%\nlast");
    assert_eq!(
        each(&server.get(&format!("{LOG}/lines"))["lines"], "text"),
        ["red", "a␀b\u{fffd}", "10%␍99%", "last"]
    );
    server.put_log(&format!("{LOG}2"), "").ok();
    assert!(text(&server.page(&format!("{LOG}2")), ".empty").contains("empty"));
}

#[test]
fn a_page_of_long_lines_stays_small_and_holds_the_line_asked_for() {
    let server = holding(format!("{}\n", "\"<".repeat(3000)).repeat(400));
    for query in ["line=200", "line=200&q=%22", "q=%22%3C"] {
        let reply = server.send("GET", &format!("{LOG}?{query}"), &[], &[]).ok();
        assert!(reply.body.len() < 500_000, "{query}: {}", reply.body.len());
    }
    assert!(text(&server.page(&format!("{LOG}?line=200")), "#L200").ends_with("(line shortened)"));
}

#[test]
fn a_search_finds_each_line_once_across_chunks_and_pages() {
    // Each chunk ends within the word.
    let line = format!("dle {}\nstep\nNee", "x".repeat(CHUNK - "dle \nstep\nNee".len()));
    let server = holding(line.repeat(19) + "dle");
    let expected: Vec<_> = (1..=19).map(|chunk| 2 * chunk + 1).collect();
    assert_eq!(search(&server, "needle"), (expected, 2));
    assert_eq!(search(&server, "xxx").0, (0..19).map(|chunk| 2 * chunk + 1).collect::<Vec<_>>());
    assert_eq!(texts(&server.page(&format!("{LOG}?q=needle")), "#L3 mark"), ["Needle"]);
    let whole = server.get(&format!("{LOG}/search?q=needle"));
    assert_eq!((whole["items"].as_array().unwrap().len(), &whole["next"]), (19, &Value::Null));
}

#[test]
fn a_search_takes_its_text_literally_and_pages_through_many_matches() {
    let server = holding("a.c [x]\nabc x\n".repeat(250));
    assert_eq!(search(&server, "a.c+%5B"), ((0..250).map(|pair| 2 * pair + 1).collect(), 3));
    assert!(text(&server.page(&format!("{LOG}?q=nothing")), "#search-end").contains("No line"));
    server.api("GET", &format!("{LOG}/search?q=a&cursor=z"), Value::Null).problem(422);
}

#[test]
fn a_search_finds_text_that_colour_codes_split() {
    // The second code lies across the end of the first chunk.
    let first = "\x1b[1;31merror\x1b[0m\x1b(B: no disk\n";
    let filler = "x".repeat(CHUNK - first.len() - "\nerror\x1b[".len());
    let server = holding(format!("{first}{filler}\nerror\x1b[0m: no disk\n31m\n"));
    assert_eq!(search(&server, "error:+no").0, [1, 3]);
    assert_eq!(search(&server, "31m").0, [4]);
}
