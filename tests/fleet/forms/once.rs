use super::*;

fn count(server: &Server, table: &str) -> String {
    server.database.sql(&format!("select count(*) from {table}")).remove(0)
}

/// Sends a form to two servers at once, and gives the answer, which must be the same from both.
#[track_caller]
fn double_click(form: &Form, clients: [&Client; 2]) -> Reply {
    let [first, second] = std::thread::scope(|scope| {
        clients.map(|client| scope.spawn(move || form.send(client))).map(|click| click.join().unwrap())
    });
    let gist = |reply: &Reply| {
        let headers = ["location", "set-cookie", "cache-control"].map(|name| reply.header(name).to_owned());
        (reply.status, headers, text(&html(reply), "body"))
    };
    assert_eq!(gist(&first), gist(&second));
    second
}

fn assert_not_stored(server: &Server, secret: &str) {
    let query =
        format!("select position('{secret}'::bytea in answer) from submissions where answer is not null");
    let positions = server.database.sql(&query);
    assert!(!positions.is_empty() && positions.iter().all(|at| at == "0"), "{positions:?}");
}

#[test]
fn a_double_click_takes_effect_once_across_two_servers() {
    let (server, signature) = site();
    let other = Server::start_on(server.database.clone(), &[]);
    for (path, selector, field, value, table, status) in [
        ("/clusters/peak/events", "#action", "nodes", "n1", "node_events", 303),
        (&signature, "#history form", "text", "Ticket 7", "signature_history", 303),
        ("/admin/tokens", "#content form", "name", "epilog", "tokens", 200),
        ("/admin/users", "#content form", "name", "u1", "sign_in_links where user_id is not null", 200),
        ("/admin/clusters", "form.card", "name", "vale", "clusters where name = 'vale'", 303),
        ("/admin/deliveries", "form:has([type=url])", "address", "http://127.0.0.1:9/", "destinations", 303),
    ] {
        let form = Form::of(&server.page(path), selector).with(field, value);
        assert_eq!(double_click(&form, [&server, &other]).status, status, "{path}");
        assert_eq!(count(&server, table), "1", "{path}");
    }
    assert_eq!(count(&server, "actions where summary like 'recorded%'"), "1");

    let delete = Form::of(&server.page("/clusters/peak/events"), "#events li form");
    assert_eq!(double_click(&delete, [&server, &other]).status, 303);
}

#[test]
fn a_new_token_is_shown_again_to_its_maker_alone_and_is_not_stored() {
    let server = Server::start();
    let admin = |name| server.post("/tokens", json!({"name": name, "role": "admin"}));
    let (maker, other) = (admin("maker"), admin("other"));
    let client = |token: &Value| server.client(token["token"].as_str());
    let form = Form::of(&server.page("/admin/tokens"), "#content form").with("name", "epilog");
    let secret_for = |token| text(&html(&form.send(&client(token)).ok()), "#secret");

    let secret = secret_for(&maker);
    assert_eq!(secret_for(&maker), secret);
    assert_not_stored(&server, &secret);
    assert_ne!(secret_for(&other), secret);
    assert_eq!(form.send(&server.client(None)).status, 401);

    server.database.sql("update submissions set expires_at = now()");
    assert_ne!(secret_for(&maker), secret);
    assert_eq!(count(&server, "submissions"), "1");
}

#[test]
fn a_double_click_on_a_sign_in_link_signs_in_and_the_link_is_spent_for_others() {
    let server = Server::start();
    server.post("/users", json!({"name": "u1", "role": "staff"}));
    let link = server.post("/users/u1/links", Value::Null)["url"].take();
    let path = format!("/sign-in/link?{}", link.as_str().unwrap().split_once('?').unwrap().1);
    let visitor = server.client(None);
    let [own, latecomer] = [(); 2].map(|()| Form::of(&visitor.page(&path), "#content form"));

    let reply = double_click(&own, [&visitor, &visitor]);
    let cookie = reply.header("set-cookie").split(';').next().unwrap();
    assert_eq!(visitor.send("GET", "/account", &[("Cookie", cookie)], &[]).status, 200);
    assert_eq!(count(&server, "sessions"), "1");
    assert_not_stored(&server, cookie.split_once('=').unwrap().1);
    assert_eq!(latecomer.send(&visitor).status, 410);
}

#[test]
fn other_values_a_fresh_page_or_a_try_after_a_refusal_are_no_repeat() {
    let (server, _) = site();
    let fresh = || Form::of(&server.page("/clusters/peak/events"), "#action");
    let form = fresh();
    for form in [form.with("nodes", "n1"), form.with("nodes", "n2"), fresh().with("nodes", "n1")] {
        assert_eq!(form.send(&server).status, 303);
    }
    assert_eq!(count(&server, "node_events"), "3");

    let taken = Form::of(&server.page("/admin/clusters"), "form.card").with("name", "peak");
    assert_eq!(taken.send(&server).status, 409);
    server.api("DELETE", "/clusters/peak", Value::Null).ok();
    assert_eq!(taken.send(&server).status, 303);
}

#[test]
fn nothing_is_kept_of_a_text_that_is_only_diagnosed() {
    let server = Server::start();
    Form::of(&server.page("/diagnose"), "#paste").with("text", "Segmentation fault").send(&server).ok();
    assert_eq!(count(&server, "submissions"), "0");
}

#[test]
fn a_form_is_finished_though_its_sender_hangs_up() {
    use std::io::Write;

    use crate::support::{ADMIN_TOKEN, eventually};

    let (server, _) = site();
    let form = Form::of(&server.page("/clusters/peak/events"), "#action").with("nodes", "n1");
    server.database.sql(
        "create table gate ();
         create function wait_at_gate() returns trigger language plpgsql as $$
         begin while not exists (select from gate) loop perform pg_sleep(0.02); end loop; return new; end $$;
         create trigger held before insert on node_events for each row execute function wait_at_gate()",
    );
    let body = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(&form.fields).finish();
    let mut first = std::net::TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
    let head = format!(
        "POST {} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {ADMIN_TOKEN}\r\n\
         Content-Type: application/x-www-form-urlencoded\r\nContent-Length: {}\r\n\r\n",
        form.action,
        body.len()
    );
    first.write_all((head + &body).as_bytes()).unwrap();
    let at_gate = "pg_stat_activity where datname = current_database() and wait_event = 'PgSleep'";
    eventually("the event is being stored", || count(&server, at_gate) == "1");
    drop(first);
    server.database.sql("insert into gate default values");

    assert_eq!(form.send(&server).status, 303);
    assert_eq!(count(&server, "node_events"), "1");
    eventually("it is on record", || count(&server, "actions where summary like 'recorded%'") == "1");
}
