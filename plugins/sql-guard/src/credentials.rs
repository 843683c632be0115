//! Refuses the names that show credentials or privileges.
//!
//! It works on tokens, so a name counts wherever it stands, whatever the parser takes it for.

use sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::Settings;
use crate::names::{is_listed, shown};
use crate::tokens::bare_word;

/// Tables, views and columns whose names are distinctive enough to count in any schema.
const ANYWHERE: &str = "pg_shadow pg_authid pg_user pg_roles pg_group pg_auth_members pg_user_mapping \
    pg_user_mappings _pg_user_mappings user_mapping_options pg_foreign_server _pg_foreign_servers \
    foreign_server_options pg_subscription pg_hba_file_rules pg_ident_file_mappings pg_file_settings \
    pg_db_role_setting pg_default_acl pg_init_privs pg_parameter_acl pg_largeobject pg_statistic pg_toast \
    rolpassword relacl proacl datacl nspacl attacl typacl decrypted_secrets \
    authentication_string global_priv global_grants tables_priv columns_priv procs_priv proxies_priv \
    slave_master_info table_privileges column_privileges schema_privileges routine_privileges usage_privileges \
    udt_privileges role_table_grants role_column_grants role_routine_grants role_usage_grants role_udt_grants \
    applicable_roles enabled_roles administrable_role_authorizations \
    sql_logins syslogins sysxlgns sysusers sysprotects syspermissions sysmembers syslnklgns sysoledbusers \
    server_principals database_principals server_permissions database_permissions server_role_members \
    database_role_members linked_logins database_scoped_credentials master_key_passwords \
    dba_users dba_role_privs dba_sys_privs dba_tab_privs duckdb_secrets";

/// Schemas, each with the names that count only in it.
const IN_SCHEMA: [(&str, &str); 8] = [
    ("mysql", "user db servers password_history role_edges roles_mapping default_roles general_log slow_log"),
    ("information_schema", "user_privileges user_attributes object_privileges"),
    ("sys", "credentials login_token user_token remote_logins symmetric_keys asymmetric_keys"),
    ("system", "users grants roles role_grants named_collections"),
    ("account_usage", "users credentials grants_to_users grants_to_roles"),
    ("vault", "secrets"),
    ("auth", "refresh_tokens mfa_factors one_time_tokens"),
    ("pgsodium", "key decrypted_key"),
];

/// The usual names of an application's own secret columns.
const COLUMNS: &str = "password passwd passwordhash hashedpassword encryptedpassword passworddigest passhash pwhash \
    userpass apikey apisecret apitoken secretkey privatekey clientsecret accesstoken refreshtoken authtoken \
    sessiontoken resettoken passwordresettoken resetpasswordtoken totpsecret otpsecret mfasecret secretaccesskey";

const SETTING_WORDS: &str = "password passphrase secret secrets key token conninfo";
const SHOWN_ACCOUNTS: &str = "grants privileges users roles";

pub(crate) fn check(statement: &[TokenWithSpan], settings: &Settings) -> Result<(), String> {
    let names: Vec<String> = statement.iter().map(|token| name_in(&token.token)).collect();
    let refusal =
        |name: &[String]| Err(format!("reads `{}`, which shows credentials or privileges", shown(name)));
    // These show the contents of the table or setting that a string names.
    let reads_by_string = names.iter().any(|name| is_listed("pg_stats pg_settings current_setting", name));
    let is_show = names.first().is_some_and(|first| first == "show");
    for (index, name) in names.iter().enumerate() {
        if let Token::SingleQuotedString(text) = &statement[index].token {
            if reads_by_string && (is_listed(ANYWHERE, &fold(text)) || is_secret_setting(text)) {
                return Err("asks for a setting or statistic that shows credentials".into());
            }
        } else if let Some(found) = catalog_at(statement, &names, index) {
            if !settings.tables.iter().flatten().any(|table| table.ends_with(name)) {
                return refusal(&found);
            }
        } else if is_show && shows_secret(&names, index)
            || settings.tables.is_none() && is_secret_column(statement, &names, index)
        {
            return refusal(&names[index..=index]);
        }
    }
    Ok(())
}

fn is_secret_setting(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    name.rsplit(['_', '.', '%'])
        .find(|word| !word.is_empty())
        .is_some_and(|last| is_listed(SETTING_WORDS, last))
}

fn catalog_at(statement: &[TokenWithSpan], names: &[String], index: usize) -> Option<Vec<String>> {
    let name = &names[index];
    if name.is_empty() {
        return None;
    }
    if is_listed(ANYWHERE, name) {
        return Some(vec![name.clone()]);
    }
    let schema = &names[index.checked_sub(2).filter(|_| statement[index - 1].token == Token::Period)?];
    let is_in_schema = IN_SCHEMA.iter().any(|(own, list)| own == schema && is_listed(list, name));
    is_in_schema.then(|| vec![schema.clone(), name.clone()])
}

fn shows_secret(names: &[String], index: usize) -> bool {
    let is_setting = names.len() == 2 || names.get(2).is_some_and(String::is_empty);
    is_setting
        && index + 1 == names.len()
        && (is_listed(SHOWN_ACCOUNTS, &names[index]) || is_secret_setting(&names[index]))
}

/// Counting such a column, or asking whether it is set, shows no secret. Nor does a table that has such a name.
fn is_secret_column(statement: &[TokenWithSpan], names: &[String], index: usize) -> bool {
    if names[index].is_empty() || !is_listed(COLUMNS, &names[index].replace('_', "")) {
        return false;
    }
    let is_qualified = index >= 2 && statement[index - 1].token == Token::Period;
    let start = if is_qualified { index - 2 } else { index };
    let before =
        |steps: usize| start.checked_sub(steps).map(|at| bare_word(&statement[at].token)).unwrap_or_default();
    let next = statement.get(index + 1).map_or(&Token::EOF, |token| &token.token);
    let is_measured = *next == Token::RParen && is_listed("count length len table_info", &before(2));
    let is_table = *next == Token::Period || is_listed("from join describe table", &before(1));
    !(is_measured || is_table || bare_word(next) == "is")
}

/// The folded name that a token may stand for. Any other token gives the empty string.
fn name_in(token: &Token) -> String {
    match token {
        Token::Word(word) => fold(&word.value),
        Token::DoubleQuotedString(text) => fold(text),
        _ => String::new(),
    }
}

/// SQL Server ignores trailing spaces in a name, and by default takes full-width letters for ASCII ones.
fn fold(name: &str) -> String {
    let narrow = |c: char| match c {
        '\u{ff01}'..='\u{ff5e}' => char::from_u32(u32::from(c) - 0xfee0).unwrap_or(c),
        _ => c,
    };
    name.trim_end().chars().map(narrow).flat_map(char::to_uppercase).flat_map(char::to_lowercase).collect()
}
