use rapsheet_ingest::node_log::Class;

use super::*;

#[test]
fn a_line_gives_its_gpu_its_job_and_the_node_that_it_is_about() {
    assert_eq!(line("XID").gpu.as_deref(), Some("0000:3b:00"));
    assert_eq!(
        line("NVRM: GPU 0000:3B:00.0: GPU has fallen off the bus.").gpu.as_deref(),
        Some("0000:3b:00")
    );
    let killed =
        "oom-kill:constraint=CONSTRAINT_MEMCG,task_memcg=/slurm/uid_5/job_42/step_0/job_43,task=a,pid=7";
    assert_eq!(line(killed).job_id.as_deref(), Some("42"));
    let rebooted = line(
        "Jan 31 14:30:00 head slurmctld[7]: validate_node_specs: Node n7 unexpectedly rebooted boot_time=1",
    );
    assert_eq!(rebooted.node.unwrap().as_str(), "n7");
}

#[test]
fn a_site_adds_replaces_and_disables_node_rules() {
    let dir = tempfile::tempdir().unwrap();
    let load = |text: &str| {
        std::fs::write(dir.path().join("site.toml"), text).unwrap();
        Catalogue::with_site_rules(dir.path())
    };
    let leak = "[[node_rule]]\nid = 'leak'\nclass = 'fault'\ntitle = 'Leak'\ndomain = 'node'\nadvice = 'Mop.'\n\
                programs = ['bmc*']\nphrases = ['coolant leak']\nexamples = ['coolant leak in tray 2']\n";
    let catalogue =
        load(&format!("{leak}[[node_rule]]\nid = 'kernel-hung-task'\ndisabled = true\n")).unwrap();
    assert_eq!(catalogue.check(), []);
    let log =
        "Jan 31 14:30:00 n1 bmcd[7]: Coolant leak\n[1.5] INFO: task a:7 blocked for more than 120 seconds.";
    let found: Vec<_> = Reader::new(&catalogue, options(), log.as_bytes()).flat_map(Result::unwrap).collect();
    assert!(
        matches!(&found[..], [one] if matches!(&one.entry, Entry::Line(line) if line.class == Class::Fault))
    );

    let error = load(&leak.replace("advice = 'Mop.'\n", "")).unwrap_err().to_string();
    assert!(error.ends_with("site.toml:1: node rule leak: it needs a `domain` and `advice`"), "{error}");
    assert_eq!(
        load(&leak.replace("in tray 2", "").replace("['coolant leak ']", "['dry']")).unwrap().check().len(),
        1
    );
}
