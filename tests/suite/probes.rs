//! The last probe, by which the next tells what a log has lost.

use crate::support::pod::Replica;
use crate::support::{until, until_eq};

#[test]
fn the_last_probe_is_kept_through_a_long_outage() {
    let replica = Replica::without_kafka("");
    let _pod = replica.pod();
    let sql = replica.sql();
    sql.run(
        "INSERT INTO topics VALUES ('carts', 'id', 1);
         INSERT INTO positions (partition, incarnation, next_offset, history_end) VALUES (0, 1, 100, 0);
         INSERT INTO probes
         SELECT 1, now() - interval '1 h' + last * interval '1 us', ARRAY[last], '{0}' FROM generate_series(100, 150) last",
    );
    until_eq(
        || sql.run("SELECT ends FROM probes ORDER BY at"),
        ["{100}", "{150}"].map(String::from).to_vec(),
    );
}

#[test]
fn a_probe_is_dropped_if_another_has_found_a_later_leader_meanwhile() {
    let replica = Replica::with_kafka(1, "");
    let pod = replica.pod();
    let sql = replica.sql();
    sql.run("BEGIN; LOCK probes IN SHARE MODE");
    let waiting = "SELECT count(*) FROM pg_locks WHERE relation = 'probes'::regclass AND NOT granted";
    until("a probe is about to be recorded", || sql.number(waiting) > 0);
    sql.run("UPDATE probes SET leader_epochs = '{7}'; COMMIT");
    until("the broker is not believed", || {
        pod.process.output().contains("newest partitions or leaders")
    });
}
