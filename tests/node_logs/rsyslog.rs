//! A real rsyslog on loopback, set up as docs/data.md says, with a collector that runs beside it.

use std::fs;
use std::io::Write;
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::*;
use crate::collect::site::{Site, succeeded};
use crate::support::{Server, eventually};

/// Killed when dropped.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

#[test]
#[ignore = "needs rsyslog"]
fn a_real_rsyslog_is_followed_through_rotation_and_a_kill_and_logger_accuses_nobody() {
    let (site, server) = (Site::new(), Server::start());
    let folder = site.path("").display().to_string();
    let config = format!(
        r#"module(load="imtcp")
           input(type="imtcp" address="127.0.0.1" port="0" listenPortFileName="{folder}/port")
           module(load="imuxsock" SysSock.Use="off")
           input(type="imuxsock" socket="{folder}/socket" hostname="n9")
           template(name="byHost" type="string" string="{folder}/hosts/%HOSTNAME%.log")
           action(type="omfile" dynaFile="byHost" template="RSYSLOG_SyslogProtocol23Format")
           action(type="omfile" file="{folder}/default.log")"#
    );
    let mut rsyslogd = Command::new("/usr/sbin/rsyslogd");
    let rsyslogd = Running(
        rsyslogd.args(["-n", "-iNONE", "-f"]).arg(site.write("rsyslog.conf", config)).spawn().unwrap(),
    );
    let port = || fs::read_to_string(site.path("port")).ok()?.trim().parse::<u16>().ok();
    eventually("rsyslog listens", || port().is_some() && site.path("socket").exists());
    let mut node = TcpStream::connect(("127.0.0.1", port().unwrap())).unwrap();
    let mut log = |seconds: std::ops::Range<i64>| {
        node.write_all(seconds.map(|second| kernel("n1", second, OFF_BUS)).collect::<String>().as_bytes())
            .unwrap();
    };
    let start = || {
        let mut command = site.collector(&server);
        command.args(["--only-node-logs", "--cluster=c1", "--syslog", &format!("{folder}/hosts/*.log")]);
        Running(command.stderr(Stdio::null()).spawn().unwrap())
    };
    let wait_for = |count: u32| {
        let sum = || server.database.sql("select coalesce(sum(count), 0)::text from node_lines");
        eventually("the lines arrive", || sum()[0].parse::<u32>().unwrap() >= count);
    };

    let collector = start();
    log(0..500);
    wait_for(500);
    fs::rename(site.path("hosts/n1.log"), site.path("hosts/n1.log.1")).unwrap();
    log(500..1000);
    kill(Pid::from_raw(rsyslogd.0.id().cast_signed()), Signal::SIGHUP).unwrap();
    log(1000..1500);
    drop(collector);
    log(1500..2000);
    succeeded(Command::new("logger").arg("-u").arg(site.path("socket")).args([
        "-t",
        "kernel",
        "-p",
        "kern.crit",
        OFF_BUS,
    ]));
    let _collector = start();
    wait_for(2001);
    assert_eq!(
        stored(&server, &["node", "writer", "count"]),
        json!([["n9", "user", 1], ["n1", "kernel", 2000]])
    );
    assert_eq!(faults(&server), json!([["n1"]]));

    // In rsyslog's default format the two writers look alike, so neither is proven.
    let default = || fs::read_to_string(site.path("default.log")).unwrap();
    eventually("rsyslog has written both files", || default().matches(OFF_BUS).count() == 2001);
    assert_eq!(
        try_upload(&server, "trust_kernel_tag=false", &default()).ok().json()["unproven_faults"],
        2001
    );
    let events =
        "select name || ' ' || unproven from node_events join names on names.id = name_id order by 1";
    assert_eq!(server.database.sql(events), ["n1 false", "n9 true"]);
}
