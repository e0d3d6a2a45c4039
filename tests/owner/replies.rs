//! The wording of what owners are told.

use super::*;

/// The reply that staff can copy for a job with these fields. `rapsheet why` says the same.
fn reply(server: &Server, id: usize, mut fields: Value) -> String {
    (fields["started_at"], fields["ended_at"]) = (Value::Null, Value::Null);
    // On a cluster of its own, so that no other run bears on its blame.
    fields["cluster"] = format!("c{id}").into();
    server.post_jobs([job("1", "u1", 0, fields)]);
    let letter = server.get(&format!("/clusters/c{id}/jobs/1/triage"))["reply"].as_str().unwrap().to_owned();
    let told =
        owner(server, "u1").get(&format!("/clusters/c{id}/jobs/1/why"))["text"].as_str().unwrap().to_owned();
    assert_says(&told, &[letter.strip_prefix("Hello,\n\n").unwrap().trim_end()]);
    letter
}

#[test]
fn a_reply_says_what_its_owner_can_do_and_nothing_that_is_for_staff() {
    let server = Server::start();
    let crash = "srun: error: n02: task 0: Segmentation fault\n";
    let cases: [(Value, &[&str], &[&str]); 9] = [
        (json!({"log": ECC}), &["It was our machine", "node n02", "submit it again as it is"], &["Drain"]),
        (
            json!({"log": crash}),
            &[
                "failed: Segmentation fault.",
                "seems to be in the job",
                "check the stack limit. If the same job",
            ],
            &["suspect", "node n02"],
        ),
        (json!({"log": TYPO}), &["The cause is in the job", "Without a change"], &["tell us"]),
        (json!({"state": "TIMEOUT"}), &["failed: Time limit.", "Ask for more time"], &["our machine"]),
        (json!({"state": "TIMEOUT", "log": crash}), &["more time is unlikely to help"], &["Ask for more"]),
        (json!({"state": "COMPLETED", "log": crash}), &["lists the job as completed"], &[]),
        (json!({"state": "NODE_FAIL"}), &["It was our machine", "back into the queue"], &["console"]),
        (
            json!({"log": "srun: error: n02: task 0: Killed\n"}),
            &["We cannot tell", "for lack of memory.", "tell us if it fails once more"],
            &["kernel log"],
        ),
        (json!({"log": "srun: error: task 1 launch failed: Unspecified error\n"}), &["tell us"], &["slurmd"]),
    ];
    for (id, (fields, said, unsaid)) in cases.into_iter().enumerate() {
        let reply = reply(&server, id + 1, fields);
        assert_says(&reply, said);
        assert_omits(&reply, unsaid);
    }
}
