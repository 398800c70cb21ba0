//! What programs give, which are refused, and that no record takes one past its limits.

use super::*;
use crate::event::{Header, quote};

fn run(program: &str, input: &str) -> Result<String, String> {
    let header = |name: &'static str, value: &'static [u8]| Header {
        name: name.into(),
        value: Some(value.into()),
    };
    let record = Record {
        offset: 41,
        time: Some(Time::from_millis(5)),
        headers: vec![header("type", b"old"), header("type", b"new"), header("raw", b"\xff")],
        ..Record::default()
    };
    let context = Context {
        key: Some(Raw(r#""k""#)),
        record: &record,
        arrived: Time(0),
        source: Source::Kafka {
            incarnation: 1,
            partition: 3,
        },
        change_source: Some(Raw(r#"{"lsn":7}"#)),
    };
    let outputs = Transform::new(program)?.run(Input::Value(Raw::parse(input).unwrap()), &context);
    outputs.map(|outputs| outputs.join(" ")).map_err(|refusal| refusal.0)
}

#[test]
fn a_program_sees_the_record_s_key_headers_time_and_place() {
    assert_eq!(
        run("[$key, $headers, $timestamp, $partition, $offset, $source.lsn]", "{}").unwrap(),
        "[\"k\",{\"type\":\"new\",\"raw\":\"\u{fffd}\"},5,3,41,7]"
    );
}

#[test]
fn numbers_that_are_only_carried_keep_their_digits() {
    let long = "7".repeat(5000);
    let numbers = format!(
        r#"{{"a":[12.50,1E+2,-0,1e999,0.1000000000000000055511,340282366920938463463374607431768211456,{long}]}}"#
    );
    assert_eq!(run("{a: [.a[]]}", &numbers).unwrap(), numbers);
    assert_eq!(run("fromjson", &quote(&numbers)).unwrap(), numbers);
    assert_eq!(
        run(".[0] + 1, (.[1] | tonumber)", r#"[9007199254740993,"1.50"]"#).unwrap(),
        "9007199254740994 1.50"
    );
}

#[test]
fn guarded_programs_give_what_jq_gives() {
    let input = r#"{"a":{"b":2},"s":"x-y","l":[{"k":"p","n":1},{"k":"q","n":2},{"k":"p","n":4}]}"#;
    let programs = [
        (".a.b *= 3 | .a.b /= 2 | .a.b -= 1 | .a", r#"{"b":2.0}"#),
        (".l[].n += .a.b | [.l[].n]", "[3,4,6]"),
        (
            r#".s / "-", .s * 2, (.s | split("-") | join("+"))"#,
            r#"["x","y"] "x-yx-y" "x+y""#,
        ),
        (r#"setpath(["a","b"]; 5) | getpath(["a","b"])"#, "5"),
        (
            r#"del(.l, .s), ([paths] | length), pick(.a.b)"#,
            r#"{"a":{"b":2}} 13 {"a":{"b":2}}"#,
        ),
        ("reduce .l[] as $line ({}; .[$line.k] += $line.n)", r#"{"p":5,"q":2}"#),
        (
            r#".s | gsub("[xy]"; "z"), test("^x"), contains("-"), index("y")"#,
            r#""z-z" true true 2"#,
        ),
        (
            r#"(.s | IN("a", "x-y")), (.l | INDEX(.k) | keys), has("a")"#,
            r#"true ["p","q"] true"#,
        ),
        (
            r#".a | with_entries(.key |= ascii_upcase) | walk(numbers += 1)"#,
            r#"{"B":3}"#,
        ),
        (
            r#""01/03/2026 10:00" | strptime("%d/%m/%Y %H:%M") | mktime | todate"#,
            r#""2026-03-01T10:00:00Z""#,
        ),
        ("def twice(f): f | f; def range: 1; .a.b | twice(. + range)", "4"),
        ("empty", ""),
    ];
    for (program, expected) in programs {
        assert_eq!(run(program, input).as_deref(), Ok(expected), "{program}");
    }
}

#[test]
fn a_program_that_could_go_wrong_by_itself_is_refused_with_the_reason() {
    let programs = [
        ("env.HOME", "more than the record"),
        ("$ENV.HOME", "environment"),
        (r#"{a: "\(now)"}"#, "more than the record"),
        ("1 | localtime", "more than the record"),
        (". as {(input): $x} | 1", "more than the record"),
        ("try halt catch 1", "stop the process"),
        ("halt_error(1)", "stop the process"),
        ("def f: f; 1", "recursive"),
        ("def f: def g: f; g; f", "recursive"),
        (r#"def @f: @f "\(.)"; 1"#, "recursive"),
        (".[repeat(1)]", "without bound"),
        ("[range(.n)]", "without bound"),
        ("until(false; .)", "without bound"),
        ("recurse(.)", "without bound"),
        ("test(.pattern)", "written out"),
        ("_explode", "not defined"),
        (
            "$nothing, nothing",
            "the variable `$nothing` is not defined; the filter `nothing`",
        ),
        (r#"include "a"; ."#, "not valid jq"),
        (".a |", "should come at its end"),
        (&"[".repeat(100_000), "longer than the limit"),
    ];
    for (program, reason) in programs {
        let fault = Transform::new(program).err().unwrap_or_default();
        assert!(fault.contains(reason), "{program:.50}: {fault}");
    }
}

#[test]
fn the_longest_programs_are_compiled_and_run_without_overflowing_the_stack() {
    let nested = |open: &str, close: &str| format!("{}1{}", open.repeat(2000), close.repeat(2000));
    for program in [
        nested("[", "]"),
        nested("(", ")"),
        nested("--", ""),
        vec!["1"; 4000].join("+"),
    ] {
        let fault = run(&program, "null").err();
        assert!(
            fault.as_ref().is_none_or(|fault| fault.contains("too deeply")),
            "{fault:?}"
        );
    }
}

#[test]
fn no_record_takes_a_program_past_its_limits() {
    let zeros = |count: usize| format!("[{}]", vec!["0"; count].join(","));
    let letters = quote("a".repeat(2 << 20));
    let cases = [
        (r#""x" * .[0]"#, "[1000000000000]".to_owned(), "memory"),
        (
            r#".[1] *= .[0]"#,
            r#"[99999999999999999999999,"x"]"#.to_owned(),
            "memory",
        ),
        ("reduce .[] as $_ (0; [., .]) | tojson", zeros(100), "far larger"),
        (r#"reduce .[] as $_ ("x"; . + .)"#, zeros(100), "far larger"),
        ("reduce .[] as $_ (2; . * .)", zeros(100), "far larger"),
        ("reduce .[] as $_ (0; [.])", zeros(100_000), "too deeply"),
        ("reduce .[] as $_ ([0]; group_by(0))", zeros(100_000), "too deeply"),
        ("setpath(.; 1)", zeros(100_000), "the transform"),
        (". as $all | map($all) | tojson", zeros(100_000), "far larger"),
        (". as $all | map($all[1:])", zeros(100_000), "memory"),
        (
            "try (.[] as $a | .[] as $b | empty) catch 1",
            zeros(100_000),
            "longer than",
        ),
        (".[] as $_ | .", zeros(100_000), "4 MiB"),
        ("indices(.[:50000] + [1])", zeros(100_000), "longer than"),
        (".[.[:50000]]", zeros(100_000), "as an index"),
        (r#"split("")"#, letters.clone(), "memory"),
        (r#". / """#, letters.clone(), "memory"),
        (r#"gsub("a"; "b")"#, letters, "16 KiB"),
        ("tonumber", quote("[".repeat(1 << 20)), "64 levels"),
        (".", zeros(MAX_EVENT_BYTES / 2), "500000 values"),
    ];
    for (program, input, limit) in cases {
        let fault = run(program, &input).err().unwrap_or_default();
        assert!(
            fault.contains("the transform") && fault.contains(limit),
            "{program}: {fault}"
        );
        assert!(fault.len() < 1000);
    }
}

#[test]
fn a_cart_of_very_many_lines_is_well_within_the_limits() {
    let line = |number| format!(r#"{{"sku":"S{number}","quantity":1}}"#);
    let cart = format!(r#"{{"items":[{}]}}"#, Vec::from_iter((0..1500).map(line)).join(","));
    let program = "walk(.) | reduce .items[] as $line ({}; .[$line.sku] += $line.quantity) | add";
    assert_eq!(run(program, &cart).unwrap(), "1500");
}
