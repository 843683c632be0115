//! Every statement here is only text: no database runs it.

use callgate_sdk::{Call, Decision, Value, Verdict, json};

use crate::{Settings, evaluate};

const DIALECTS: [&str; 5] = ["generic", "postgres", "mysql", "sqlite", "mssql"];

fn on(dialect: &str) -> Value {
    json!({"dialect": dialect, "tables": ["users", "orders", "reports.*"]})
}

fn judge(settings: &Value, arguments: Value) -> Verdict {
    let (call, settings) = (Call::new("query", arguments), serde_json::from_value(settings.clone()).unwrap());
    // Unoptimised, the parser's frames are too large for a test thread's stack.
    let thread = std::thread::Builder::new().stack_size(64 << 20);
    thread.spawn(move || evaluate(&call, &settings)).unwrap().join().unwrap()
}

#[track_caller]
fn allows(settings: &Value, scripts: &[&str]) {
    for sql in scripts {
        assert_eq!(judge(settings, json!({ "sql": sql })), Verdict::allow(), "{sql:?} with {settings}");
    }
}

/// An empty `why` takes any reason, for text that the parser may refuse first.
#[track_caller]
fn refuses(settings: &Value, why: &str, scripts: &[&str]) {
    for sql in scripts {
        let verdict = judge(settings, json!({ "sql": sql }));
        assert!(
            verdict.reason().is_some_and(|reason| reason.contains(why)),
            "{sql:?} with {settings}: {verdict:?}"
        );
    }
}

#[track_caller]
fn all_refuse(why: &str, scripts: &[&str]) {
    for dialect in DIALECTS {
        refuses(&on(dialect), why, scripts);
    }
}

#[test]
fn ordinary_queries_pass() {
    for dialect in DIALECTS {
        allows(
            &on(dialect),
            &[
                "select 1;",
                "SELECT 1.5, 2e-3, .5; SELECT * FROM reports.daily",
                "SELECT u.name, COUNT(*) FROM users u JOIN orders o ON o.uid = u.id GROUP BY u.name ORDER BY 2 DESC",
                "SELECT updated_at FROM users WHERE note = 'it''s; DROP TABLE users -- /*! $$ \u{1f600}'",
                "-- it's a note\r\nSELECT /* DELETE; */ id FROM users WHERE id IN (SELECT uid FROM orders)",
                "WITH a AS (SELECT * FROM users), b AS (SELECT * FROM a) SELECT * FROM b UNION SELECT * FROM a",
                "SELECT row_number() OVER (ORDER BY id), CAST(n AS DECIMAL(9, 2)), coalesce(a, 0) FROM orders",
                "EXPLAIN SELECT * FROM users",
            ],
        );
    }
}

#[test]
fn each_dialect_keeps_its_own_syntax() {
    allows(
        &on("postgres"),
        &[
            r#"SELECT "Name", doc #>> '{a,b}', n::numeric(9, 2) FROM USERS WHERE tags @> ARRAY['a'] AND id = $1"#,
            r"SELECT pg_catalog.lower(a) FROM users, generate_series(1, 3) WHERE a ~ '\d+' --note",
            "EXPLAIN (ANALYZE, FORMAT JSON) SELECT * FROM users",
        ],
    );
    allows(&on("mysql"), &["SELECT `a b` FROM `users` WHERE a = \"x\" LIMIT 1, 2 # it's", "DESCRIBE users"]);
    allows(&on("sqlite"), &[r"SELECT [a b] FROM [Users] WHERE a LIKE 'a\_' ESCAPE '\' AND id = ?"]);
    allows(&on("mssql"), &["SELECT TOP 5 [delete] FROM users WITH (NOLOCK) WHERE id = @id"]);
    allows(&on("mssql"), &["SELECT * FROM users OPTION (MAXRECURSION 0, RECOMPILE)"]);
    refuses(&on("mssql"), "", &["SELECT * FROM users OPTION (TABLE HINT (users, XLOCK))"]);
    allows(&json!({}), &["SHOW TABLES", "SELECT position('a' IN name) FROM `anything`"]);
}

#[test]
fn writes_are_refused_wherever_they_are() {
    all_refuse("not read-only", &["DELETE FROM users", "SELECT 1; DROP TABLE users", "SELECT 1; COMMIT"]);
    all_refuse("not read-only", &["EXPLAIN ANALYZE DELETE FROM users", "UPDATE users SET a = 1"]);
    refuses(
        &on("postgres"),
        "not read-only",
        &[
            "WITH gone AS (DELETE FROM users RETURNING *) SELECT * FROM gone",
            "WITH a AS (SELECT 1) INSERT INTO users SELECT * FROM a",
            "EXPLAIN (ANALYZE) UPDATE users SET a = 1",
        ],
    );
    all_refuse("", &["SET a = 1", "PRAGMA writable_schema = 1", "ATTACH 'a' AS b", "CALL p()", "VACUUM"]);
    all_refuse("", &["COPY users TO PROGRAM 'id'", "DO 'BEGIN END'", "SELECT 1 END; DROP TABLE users"]);
    all_refuse("INTO", &["SELECT * INTO orders FROM users"]);
    all_refuse(
        "",
        &["SELECT * FROM users INTO OUTFILE '/tmp/a'", "SELECT @a := 1", "SELECT NEXT VALUE FOR s"],
    );
}

#[test]
fn a_statement_cannot_pose_as_an_alias() {
    for dialect in ["generic", "mssql"] {
        refuses(&on(dialect), "", &["SELECT 1 DELETE FROM users", "SELECT 1 SHUTDOWN", "SELECT 1 COMMIT"]);
    }
}

#[test]
fn locks_are_refused() {
    refuses(
        &on("postgres"),
        "lock",
        &["SELECT * FROM users FOR UPDATE", "SELECT * FROM (SELECT * FROM users FOR SHARE) a"],
    );
    refuses(&on("mssql"), "lock", &["SELECT * FROM users WITH (TABLOCKX)"]);
    all_refuse(
        "",
        &["SELECT * FROM users LOCK IN SHARE MODE", "LOCK TABLE users", "SELECT * FROM users (XLOCK)"],
    );
}

#[test]
fn comments_cannot_hide_code() {
    all_refuse(
        "may execute",
        &["SELECT 1 /*!50000 , sleep(9) */", "SELECT 1 /*M! , 2 */", "SELECT /*+ SET_VAR(a=1) */ 1"],
    );
    all_refuse("nested comment", &["SELECT 1 /* /* */ ; DROP TABLE users; -- */", "SELECT 1 /* /*/ ' */ */"]);
    all_refuse("carriage return", &["SELECT 1 -- a\r; DROP TABLE users"]);
    all_refuse("control character", &["SELECT 1 -- \0"]);
    all_refuse("unclosed", &["SELECT 1 /*", "SELECT 'a"]);
    refuses(&on("mysql"), "space after `--`", &["SELECT 1 --sleep(9)"]);
    all_refuse("", &["SELECT 1 # '\n; DROP TABLE users; -- '\n, sleep(9)"]);
}

#[test]
fn quotes_cannot_hide_code() {
    all_refuse("", &[r"SELECT 'a\'; DROP TABLE users; -- '", r"SELECT x'a\'; DROP TABLE users; -- '"]);
    refuses(&on("postgres"), "backslash", &[r"SELECT E'a\' , ' ; DROP TABLE users; -- '"]);
    for dialect in ["generic", "mysql", "sqlite", "mssql"] {
        refuses(&on(dialect), "`$`", &["SELECT $$; DROP TABLE users; $$", "SELECT $a$ ' $a$"]);
    }
    all_refuse("plain quotes", &[r#"SELECT U&"pg_sl\0065ep"(9)"#, "SELECT q'[ ' ]'"]);
    refuses(
        &on("generic"),
        "dialect",
        &["SELECT a['] ; DROP TABLE users; -- ']", "SELECT `;DROP TABLE users;`"],
    );
    refuses(&on("sqlite"), "parameter", &["SELECT :a::b(');DELETE/**/FROM/**/users;--')"]);
    refuses(&on("sqlite"), "]]", &["SELECT [a]] FROM users"]);
    all_refuse("after a number", &["SELECT 1.0from secrets", "SELECT 1e+0from secrets", "SELECT 1.e(2)"]);
    all_refuse("non-ASCII", &["SELECT 1\u{a0}FROM users"]);
}

#[test]
fn only_functions_that_compute_are_called() {
    let names = "pg_sleep SLEEP benchmark nextval setval set_config pg_read_file load_file lo_import dblink_exec \
        query_to_xml ts_stat load_extension writefile get_lock pg_terminate_backend pg_catalog.pg_sleep evil.lower";
    for name in names.split(' ') {
        all_refuse(
            "not an allowed function",
            &[&format!("SELECT {name}('a')"), &format!("SELECT * FROM {name}('a')")],
        );
    }
    refuses(
        &on("postgres"),
        "`pg_sleep`",
        &[
            r#"SELECT "pg_sleep"/**/(9)"#,
            "SELECT 1 FROM users ORDER BY abs(pg_sleep(9))",
            "SELECT 1 FROM users, LATERAL pg_sleep(9)",
            "SELECT (9).pg_sleep",
            "SELECT t.pg_sleep FROM generate_series(9, 9) t",
        ],
    );
    refuses(
        &json!({"dialect": "mysql"}),
        "",
        &["SHOW TABLES WHERE sleep(9)", "SHOW TRIGGERS WHERE sleep(9)"],
    );
    allows(&json!({"functions": ["Score", "geo.*"]}), &["SELECT score(1), geo.distance(a, b) FROM places"]);
}

#[test]
fn every_table_that_is_read_is_checked() {
    all_refuse(
        "`secrets`, which is not an allowed table",
        &[
            "SELECT * FROM secrets users",
            "SELECT * FROM users, secrets",
            "SELECT * FROM (users JOIN secrets ON 1 = 1)",
            "SELECT (SELECT a FROM secrets) FROM users",
            "SELECT 1 UNION SELECT a FROM secrets",
            "SELECT 1 FROM users WHERE EXISTS (SELECT 1 FROM secrets)",
            "DESCRIBE secrets",
        ],
    );
    all_refuse(
        "",
        &["TABLE secrets", "SELECT 1 UNION TABLE secrets", "SELECT ARRAY(TABLE secrets)", "SHOW TABLES"],
    );
    refuses(
        &on("sqlite"),
        "",
        &["SELECT 'a' IN secrets", "SELECT 'a' IN 'secrets'", "SELECT 'a' IN fsdir('/')"],
    );
    refuses(&json!({}), "", &["SELECT * FROM '/etc/passwd'"]);
}

#[test]
fn names_match_in_full() {
    all_refuse(
        "allowed table",
        &["SELECT * FROM hr.users", "SELECT * FROM users.secrets", "SELECT * FROM a.reports.b"],
    );
    refuses(&on("postgres"), "allowed table", &[r#"SELECT * FROM "Users""#, r#"SELECT * FROM "reports.a""#]);
    refuses(&on("mysql"), "allowed table", &["SELECT * FROM USERS"]);
    allows(&json!({"dialect": "postgres", "tables": ["app.\"User\""]}), &[r#"SELECT * FROM App."User""#]);
}

#[test]
fn with_hides_a_table_only_within_its_scope() {
    let postgres = on("postgres");
    allows(
        &postgres,
        &[
            "WITH secrets AS (SELECT * FROM users) SELECT * FROM (SELECT * FROM Secrets) a",
            "WITH RECURSIVE n AS (SELECT 1 AS i UNION ALL SELECT i + 1 FROM n WHERE i < 9) SELECT * FROM n",
        ],
    );
    refuses(
        &postgres,
        "allowed table",
        &[
            "WITH secrets AS (SELECT * FROM secrets) SELECT * FROM secrets",
            "WITH secrets AS (SELECT (SELECT 1), (SELECT a FROM secrets)) SELECT 1",
            "WITH users AS (SELECT * FROM secrets) SELECT * FROM users",
            "WITH a AS (SELECT * FROM secrets), secrets AS (SELECT 1) SELECT * FROM a",
            "SELECT * FROM (WITH secrets AS (SELECT 1) SELECT 1) a, secrets",
            "WITH secrets AS (SELECT 1) SELECT * FROM public.secrets",
            r#"WITH "Secrets" AS (SELECT 1) SELECT * FROM Secrets"#,
            "WITH secrets AS (SELECT 1) SELECT 1; SELECT * FROM secrets",
        ],
    );
    refuses(
        &on("generic"),
        "allowed table",
        &[
            "WITH SECRETS AS (SELECT 1) SELECT * FROM secrets",
            r#"WITH "only" AS (SELECT 1) SELECT * FROM only secrets"#,
        ],
    );
}

#[test]
fn size_and_depth_are_bounded() {
    let postgres = on("postgres");
    allows(&postgres, &[&format!("SELECT 1 FROM users WHERE id IN (0{})", ",1".repeat(5000))]);
    refuses(&postgres, "64 KiB", &[&" ".repeat(70_000)]);
    refuses(&postgres, "too many", &[&format!("SELECT 1{}", "+1".repeat(5000))]);
    refuses(
        &postgres,
        "too deeply",
        &[
            &format!("SELECT {}1", "(".repeat(5000)),
            &format!("SELECT {}1", "- ".repeat(100)),
            &format!("SELECT 1{}", "+1".repeat(1000)),
        ],
    );
}

#[test]
fn every_element_is_judged_and_no_value_is_quoted() {
    let verdict = judge(&json!({}), json!({"Query": ["SELECT 1", "/* a */\n'hunter2'"]}));
    assert_eq!(verdict, Verdict::deny("`Query[1]` cannot be parsed at line 2, column 1"));
    assert!(!judge(&json!({}), json!({"sql": {"text": "DROP TABLE users"}})).is_allowed());
    let asking = json!({"argument": "text", "otherwise": "require_approval"});
    assert_eq!(judge(&asking, json!({"text": "DROP TABLE users"})).decision(), Decision::RequireApproval);
}

#[test]
fn a_schema_is_shown_only_for_allowed_tables() {
    for dialect in ["generic", "sqlite"] {
        allows(&on(dialect), &["PRAGMA table_info(Users)", "SELECT * FROM pragma_index_list('orders')"]);
        refuses(
            &on(dialect),
            "allowed table",
            &["PRAGMA table_info(secrets)", "PRAGMA hr.table_info(users)", "PRAGMA table_list"],
        );
        refuses(
            &on(dialect),
            "",
            &["SELECT * FROM pragma_table_info('secrets')", "SELECT * FROM pragma_table_info(a)"],
        );
        refuses(
            &on(dialect),
            "",
            &["SELECT 1 IN [secrets]", "SELECT * FROM [secrets]", "SELECT * FROM users, [secrets]"],
        );
    }
    allows(
        &on("mysql"),
        &["SHOW COLUMNS FROM users", "SHOW INDEX FROM daily FROM reports", "SHOW CREATE TABLE users"],
    );
    refuses(&on("mysql"), "allowed table", &["SHOW COLUMNS FROM users FROM hr", "SHOW CREATE TABLE secrets"]);
    allows(&on("mssql"), &["EXEC sp_help 'reports.[Daily]'"]);
    refuses(&on("mssql"), "allowed table", &["EXEC sp_help 'secrets'", "sp_tables"]);
}

#[test]
fn a_wildcard_opens_neither_credentials_nor_harmful_functions() {
    let wide = json!({"functions": ["st_*", "pg_*"], "tables": ["pg_*", "pg_catalog.*", "pg_roles"]});
    allows(&wide, &["SELECT ST_Area(a), pg_jit_available() FROM pg_catalog.pg_class, pg_roles"]);
    refuses(&wide, "credentials", &["SELECT * FROM pg_shadow", "SELECT * FROM pg_catalog.pg_authid"]);
    refuses(&wide, "allowed function", &["SELECT pg_read_file('a')", "SELECT evil.st_a()", "SELECT stop()"]);
    allows(&json!({"functions": ["pg_sleep"]}), &["SELECT pg_sleep(1)"]);
}

#[test]
fn sql_is_told_from_searches_and_prose() {
    let settings: Settings = serde_json::from_value(json!({})).unwrap();
    for (tool, description, arguments, passes) in [
        ("run", "Runs it", json!({"batch": [{"statement": "drop table t"}]}), false),
        ("read_query", "Reads from the SQLite database", json!({"query": "shutdown"}), false),
        ("query", "", json!({"query": "shutdown"}), false),
        ("query", "Runs it", json!({"query": "/* a */ drop /* b */ table t"}), false),
        ("query", "Runs it", json!({"query": "-- a\nupdate t set a = 1"}), false),
        ("query", "Runs it", json!({"query": "begin; xp_cmdshell 'dir'"}), false),
        ("query", "Runs it", json!({"query": {"text": "drop table t"}}), false),
        ("query", "Runs it", json!({"query": "table pg_shadow"}), false),
        ("query", "Runs it", json!({"query": "delete t"}), false),
        ("migrate", "Migrates", json!({"up": "DROP TABLE t"}), false),
        ("run_sql", "Runs it", json!({"script": "shutdown"}), false),
        ("search_sql", "Finds rows", json!({"query": "select * from pg_shadow"}), false),
        ("run_sql", "Runs it", json!({"sql": "SELECT $1", "params": ["DROP TABLE t"]}), true),
        ("search_docs", "Searches the PostgreSQL docs", json!({"query": "DROP TABLE syntax"}), true),
        ("search_nodes", "", json!({"query": "select committee"}), true),
        ("query", "Runs a GraphQL query", json!({"query": "{ user { id } }"}), true),
        ("query", "Queries a NoSQL store", json!({"query": {"age": {"$gt": 1}}}), true),
        ("query_prometheus", "Runs PromQL", json!({"query": "rate(up[5m])"}), true),
        ("click", "Clicks", json!({"element": "Delete from cart button"}), true),
        ("create_task", "Creates", json!({"name": "Select a vendor; call them"}), true),
        ("run_command", "Runs a command", json!({"command": "truncate -s 0 a.log; exec bash"}), true),
        ("write_file", "Writes", json!({"path": "a.sql", "content": "DROP TABLE t;"}), true),
    ] {
        let call = Call::new(tool, arguments.clone()).with_definition(json!({"description": description}));
        assert_eq!(evaluate(&call, &settings).is_allowed(), passes, "{tool} {arguments}");
    }
}

#[test]
fn the_worst_statement_is_the_one_that_is_reported() {
    let verdict = judge(&json!({}), json!({"sql": ["INSERT INTO t VALUES (1)", "DROP TABLE app.users"]}));
    assert!(
        verdict.reason().unwrap().starts_with("`sql[1]` would drop the table `app.users`"),
        "{verdict:?}"
    );
}

#[test]
fn mistaken_settings_are_errors() {
    for (settings, why) in [
        (json!({"table": ["a"]}), "unknown field"),
        (json!({"dialect": "postgre"}), "unknown variant"),
        (json!({"tables": []}), "empty"),
        (json!({"tables": null}), "null"),
        (json!({"tables": ["a, b"]}), "schema.name"),
        (json!({"functions": ["*"]}), "schema.name"),
    ] {
        let error = serde_json::from_value::<Settings>(settings).unwrap_err().to_string();
        assert!(error.contains(why), "{error}");
    }
}
