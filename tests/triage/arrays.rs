use super::*;

/// Array 50 has 500 tasks, which end on three days between other jobs. Seven fail.
fn with_array() -> Server {
    let server = Server::start();
    server.post_jobs((0..500).map(|task| {
        let mut fields = match task {
            0..5 => json!({"nodes": "n02", "log": ecc_error("n02")}),
            5..7 => json!({"nodes": "n03", "log": NO_LIBRARY}),
            _ => json!({"nodes": "n04", "state": "COMPLETED"}),
        };
        fields["job_alias"] = format!("50_{task}").into();
        job(&(1000 + task).to_string(), 2 + 2 * (task % 3), fields)
    }));
    server.post_jobs([1, 3, 5, 7].map(|day| job(&day.to_string(), day, json!({"user": "u2"}))));
    server
}

#[test]
fn an_array_is_one_row_that_opens_and_each_count_lists_its_tasks() {
    let server = with_array();
    let page = server.page("/jobs");
    assert_eq!(texts(&page, "tbody th a"), ["7", "50", "5", "3", "1"]);
    assert_eq!(text(&page, "form.card header h2"), "4 jobs and 1 array");
    assert_eq!(text(&page, ".array summary"), "7 of 500 tasks failed, in 2 ways");
    assert_eq!(texts(&page, ".failed-on div"), ["n02: 5 tasks", "n03: 2 tasks"]);
    let listed = |link: &String| texts(&server.page(&format!("{link}&limit=1000")), "tbody th a").len();
    let counts = attributes(&page, ".array a[href*='job=50']", "href").iter().map(listed).collect::<Vec<_>>();
    assert_eq!(counts, [500, 5, 2, 5, 2, 7]);
}

#[test]
fn paging_meets_an_array_once_in_any_order() {
    let server = with_array();
    for (sort, rows) in [("-at", "7 50 5 3 1"), ("at", "1 50 3 5 7"), ("-user", "7 5 3 1 50")] {
        let (mut next, mut seen) = (Some(format!("/jobs?limit=2&sort={sort}")), Vec::new());
        while let Some(path) = next {
            let page = server.page(&path);
            seen.extend(texts(&page, "tbody th a"));
            next = attributes(&page, "a[rel=next]", "href").pop();
        }
        assert_eq!(seen.join(" "), rows, "{sort}");
    }
}

#[test]
fn a_task_that_alone_matches_is_itself_and_the_api_lists_each() {
    let server = with_array();
    assert_eq!(texts(&server.page("/jobs?domain=setup&to=2019-03-03"), "tbody th a"), ["1006"]);
    assert_eq!(server.get("/jobs?user=u1&limit=1000")["items"].as_array().unwrap().len(), 500);
}
