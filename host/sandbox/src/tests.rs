use std::time::Duration;

use super::*;

const BUDGET: Budget = Budget {
    time: Duration::from_millis(50),
    time_per_mib: Duration::from_millis(10),
    memory: 1 << 20,
    output: 1000,
};

fn module(items: &str) -> Result<Module, LoadError> {
    let source = format!(
        r#"(module
            (import "callgate_v1" "read_input" (func $read (param i32)))
            (import "callgate_v1" "write_output" (func $write (param i32 i32)))
            (import "callgate_v1" "log" (func $log (param i32 i32 i32)))
            {items}
            (memory (export "memory") 1))"#
    );
    Sandbox::new(&Setup::default()).unwrap().load([0; 32], || Ok(source.into()))
}

async fn evaluate(items: &str, body: &str) -> Run {
    let module =
        module(&format!(r#"{items} (func (export "evaluate") (param $length i32) {body})"#)).unwrap();
    Plugin::new(module, "settings", BUDGET).call(Hook::Evaluate, "input", 1).await
}

#[tokio::test]
async fn a_hook_sees_what_configure_left_and_then_its_input() {
    let configure = r#"(func (export "configure") (param i32)
        (call $read (i32.const 0)) (call $write (i32.const 0) (i32.const 0)))"#;
    let run =
        evaluate(configure, "(call $read (i32.const 8)) (call $write (i32.const 0) (i32.const 13))").await;
    assert_eq!(run.output.unwrap(), b"settingsinput");
}

#[tokio::test]
async fn a_start_function_is_held_to_the_time_budget() {
    let run = evaluate("(func $spin (loop br 0)) (start $spin)", "").await;
    assert_eq!(run.output, Err(Failure::Time(BUDGET.time)));
}

#[tokio::test]
async fn each_whole_mib_of_input_adds_to_the_time_budget() {
    let module = module(r#"(func (export "evaluate") (param i32) (loop br 0))"#).unwrap();
    let run = Plugin::new(module, "", BUDGET).call(Hook::Evaluate, vec![0; (3 << 20) - 1], 1).await;
    assert_eq!(run.output, Err(Failure::Time(Duration::from_millis(70))));
}

#[tokio::test]
async fn a_hook_ends_when_it_has_written_its_lookups() {
    let lookups = r#"(data (i32.const 0) "{\"lookup\":{}}")"#;
    let run = evaluate(lookups, "(call $write (i32.const 0) (i32.const 13)) (loop br 0)").await;
    assert_eq!(run.output.unwrap(), br#"{"lookup":{}}"#);
}

#[tokio::test]
async fn tables_and_memory_share_one_budget() {
    let grow = "(drop (memory.grow (i32.const 10))) (drop (table.grow (ref.null func) (i32.const 90000)))";
    assert_eq!(evaluate("(table 0 funcref)", grow).await.output, Err(Failure::Memory(BUDGET.memory)));
}

#[tokio::test]
async fn ranges_that_wrap_around_are_refused() {
    let run = evaluate("", "(call $write (i32.const -1) (i32.const 2))").await;
    assert_eq!(run.output, Err(Failure::OutOfBounds("write_output")));
}

#[tokio::test]
async fn a_flood_of_logs_is_capped() {
    let flood = "(call $log (i32.const 1) (i32.const 0) (i32.const 60000))".repeat(100);
    let logs = evaluate("", &flood).await.logs;
    assert_eq!((logs.len(), logs[0].text.len()), (32, 2048));
}

#[test]
fn a_foreign_import_is_refused_by_name() {
    let error = module(r#"(import "env" "system" (func))"#).err().unwrap();
    assert_eq!(error.to_string(), "it imports `env.system`, which plugins do not get");
}
