use serde_json::json;

use crate::check;

#[test]
fn separators_in_free_text_stay_there_wherever_the_column_is() {
    check(
        "JobName|JobID|Constraints|State|NodeList|SubmitLine\n\
         a|b|8|a100|h100|FAILED|g01|sbatch -C a100|h100 run.sh\n\"quoted|9||COMPLETED|g02|\n",
        json!([{"job_id": "8", "name": "a|b", "state": "FAILED", "nodes": "g01"}, {"job_id": "9", "name": "\"quoted"}]),
    );
    check(
        "JobID|JobName|State|WorkDir|User\n7|a|b State=OK|FAILED|/x|y|u1\n",
        json!([{"name": "a|b State=OK", "state": "FAILED", "user": "u1"}]),
    );
}

#[test]
fn a_line_break_in_slurms_output_joins_its_row_and_a_cut_row_spoils_no_other() {
    check(
        "JobID|JobName|State|\n7|two\nlines|FAILED|\n8|cut\n9|whole|FAILED|\n",
        json!([{"line": 2, "name": "two\nlines"}, {"line": 4, "bad": "cut short"}, {"line": 5, "job_id": "9"}]),
    );
}

#[test]
fn padded_output_is_read_and_cut_values_are_not_trusted() {
    check(
        "JobID           JobName      User      State        NodeList \n\
         ------------ ---------- --------- ---------- --------------- \n\
         1234567           relax u1234567+ OUT_OF_ME+        g[01-02] \n\
         1234567.bat+      batch               FAILED             g01 \n\
         1234568           relax        u1     FAILED g[01,03,05,07,+ \n\
         1234569_100+      relax        u1     FAILED             g01 \n",
        json!([
            {"name": "relax", "user": null, "state": "OUT_OF_MEMORY", "steps": [{"id": "batch", "nodes": "g01", "state": "FAILED"}]},
            {"line": 5, "bad": "run sacct with -P"},
            {"line": 6, "bad": "run sacct with -P"},
        ]),
    );
}

#[test]
fn csv_reads_the_same_however_a_spreadsheet_saves_it() {
    for text in [
        "job_id,nodes,node_count,exit_code\n7,\"g[1,3]\",1200,0:11\n",
        "job_id,nodes,node_count,exit_code\n7,g[1,3],1200,139\n",
        "sep=;\nJob ID;Nodes;Node Count;Exit Code;\n7;g[1,3];1\u{a0}200;00:11:00;\n;;;;\n",
        "JOB_ID\tNODES\tNODE_COUNT\tEXIT_CODE\n7\tg[1,3]\t1.2E+03\t139.0\n",
        "Failures, March\n\n\"job_id\", \"nodes\", \"node_count\", \"exit_code\"\n\"7\", \"g[1,3]\", \"1,200\", \"139\"\n",
        "```\nID,User,Nodes,NNodes,Exit code,Remark\n7.0,u1,\"g[1,3]\",1200,139\n```\n",
    ] {
        check(text, json!([{"job_id": "7", "nodes": "g[1,3]", "node_count": 1200, "exit_code": 139}]));
    }
}

#[test]
fn a_nodes_column_of_numbers_is_a_count() {
    check("Job,Nodes\n7,64\n", json!([{"nodes": null, "node_count": 64}]));
}

#[test]
fn what_a_spreadsheet_has_damaged_is_refused() {
    check(
        "job_id,state,node_count\n1.23457E+11,FAILED,1\n2,FAILED,1.200\n3,FAILED,#DIV/0!\n4,FAILED,1,g02\nTotal,,4\n",
        json!([
            {"line": 2, "bad": "rounded"},
            {"line": 3, "bad": "node_count: \"1.200\""},
            {"line": 4, "bad": "node_count: \"#DIV/0!\""},
            {"line": 5, "bad": "4 cells and the header 3"},
            {"line": 6, "bad": "totals"},
        ]),
    );
    check(
        "JobIDRaw|State\n7.001|FAILED\ninf|FAILED\n",
        json!([{"bad": "plain digits"}, {"bad": "plain digits"}]),
    );
}

#[test]
fn quoted_line_breaks_keep_lines_right_and_an_open_quote_costs_one_row() {
    check(
        "job_id,name,state\n1,\"a\n\n\"\"b\"\"\",FAILED\n2,\"open,FAILED\n3,5\" disk,FAILED\n4,c,FAILED\n",
        json!([
            {"line": 2, "name": "a\n\n\"b\""},
            {"line": 5, "bad": "never closed"},
            {"line": 6, "name": "5\" disk"},
            {"line": 7, "job_id": "4"},
        ]),
    );
}

#[test]
fn node_names_and_places_are_unique_in_the_cluster() {
    check(
        include_str!("samples/nodes.csv"),
        json!([
            {"node": "nid001000", "aliases": ["10.1.0.1", "g01", "x1000c0s0b0n0"], "chassis": "x1000c0", "blade": "x1000c0s0"},
            {"node": "g02", "aliases": [], "cabinet": "r7", "chassis": "r7/2", "blade": "r7/2/1"},
        ]),
    );
}

#[test]
fn a_first_step_that_a_spreadsheet_saved_as_a_number_is_still_a_step() {
    check(
        "JobID,User,State\n7,u1,FAILED\n7,,CANCELLED\n7,u1,COMPLETED\n",
        json!([{"state": "FAILED", "steps": [{"id": "0", "state": "CANCELLED"}]}, {"state": "COMPLETED"}]),
    );
}

#[test]
fn a_table_of_names_may_head_its_node_otherwise() {
    check(
        "xname,nid\nx1000c0s0b0n0,nid001000\n",
        json!([{"node": "nid001000", "aliases": ["x1000c0s0b0n0"]}]),
    );
    check("Hostname,Node\ngpu-a,g01\n", json!([{"node": "g01", "aliases": ["gpu-a"]}]));
}

#[test]
fn a_row_of_totals_is_refused_whatever_it_sums() {
    for (table, totals) in [
        ("job_id,state,nodes\n7,FAILED,2", "Total,,2"),
        ("job_id,exit_code\n7,1", "TOTAL,1"),
        ("job_id,state,start,end\n7,FAILED,1710406805,1710412207", "Gesamt,,1710406805,1710412207"),
        ("user,job_id,state,nodes\nu1,7,FAILED,2", "Grand Total,7,,2"),
        ("node,rack\ng01,4", "Total,4"),
    ] {
        check(&format!("{table}\n{totals}\n"), json!([{}, {"bad": "totals"}]));
    }
    check(
        "job_id,name,state\n7,total,FAILED\nwarmup,,FAILED\n",
        json!([{"name": "total"}, {"job_id": "warmup"}]),
    );
}
