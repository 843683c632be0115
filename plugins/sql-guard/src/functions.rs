//! The functions that only compute. Any other may write, wait, run SQL or read a file.

use sqlparser::ast::Ident;

use crate::names::is_listed;

const AGGREGATES: &str = "any_value approx_count_distinct approx_distinct approx_percentile approx_quantile \
    arg_max arg_min argmax argmin array_agg avg bit_and bit_or bit_xor bool_and bool_or checksum_agg corr \
    count count_big count_if countif covar_pop covar_samp cume_dist dense_rank every first first_value \
    group_concat grouping grouping_id lag last last_value lead list listagg max max_by median min min_by \
    mode nth_value ntile percent_rank percentile_cont percentile_disc quantile quantile_cont range_agg rank \
    regr_avgx regr_avgy regr_count regr_intercept regr_r2 regr_slope regr_sxx regr_sxy regr_syy row_number \
    std stddev stddev_pop stddev_samp stdev stdevp string_agg sum sumif total uniq uniqexact var var_pop \
    var_samp variance varp xmlagg";

const NUMBERS: &str = "abs acos acosh asin asinh atan atan2 atanh atn2 bin bit_count cbrt ceil ceiling conv \
    cos cosh cot crc32 degrees div exp factorial floor gcd isnumeric lcm ln log log10 log2 mod oct pi pow \
    power radians rand random round safe_divide scale sign sin sinh sqrt square tan tanh trim_scale trunc \
    truncate width_bucket";

const TEXT: &str = "ascii bin_to_uuid binary_checksum bit_length bm25 btrim char char_length \
    character_length charindex checksum chr concat concat_ws contains convert_from convert_to datalength \
    decode difference digest elt encode ends_with field find_in_set format freetext from_base64 glob \
    hashbytes hashtext hex highlight initcap instr lcase left len length levenshtein locate lower lpad ltrim \
    md5 mid nchar normalize octet_length ord overlay parsename patindex phraseto_tsquery plainto_tsquery \
    position printf quote quote_ident quote_literal quote_nullable quotename regexp_count regexp_extract \
    regexp_instr regexp_like regexp_match regexp_matches regexp_replace regexp_split_to_array \
    regexp_split_to_table regexp_substr repeat replace replicate reverse right rpad rtrim setweight sha sha1 \
    sha2 sha224 sha256 sha384 sha512 similarity snippet soundex space split split_part starts_with str \
    strcmp string_split string_to_array string_to_table strpos stuff substr substring substring_index \
    to_ascii to_base64 to_char to_hex to_number to_tsquery to_tsvector translate trim ts_headline ts_rank \
    ts_rank_cd ucase unaccent unhex unicode unistr upper uuid_to_bin websearch_to_tsquery word_similarity";

const TIME: &str = "adddate addtime age clock_timestamp convert_tz curdate current_date current_time \
    current_timestamp curtime date date_add date_bin date_diff date_format date_part date_sub date_trunc \
    dateadd datediff datediff_big datefromparts datename datepart daterange datetime datetime2fromparts \
    datetimefromparts datetrunc day dayname dayofmonth dayofweek dayofyear eomonth epoch extract format_date \
    from_days from_unixtime generate_date_array getdate getutcdate hour int4range int8range isdate isempty \
    isfinite julianday justify_days justify_hours justify_interval last_day localtime localtimestamp \
    lower_inc lower_inf make_date make_interval make_time make_timestamp make_timestamptz makedate maketime \
    microsecond minute month monthname months_between now numrange parse_date period_add period_diff quarter \
    sec_to_time second statement_timestamp str_to_date strftime strptime subdate subtime switchoffset \
    sysdate sysdatetime sysdatetimeoffset sysutcdatetime time time_bucket time_format time_to_sec timediff \
    timeofday timestamp timestamp_diff timestamp_trunc timestampadd timestampdiff timezone to_date to_days \
    to_seconds to_timestamp todate todatetime todatetimeoffset today tostartofday tostartofmonth \
    transaction_timestamp tsrange tstzrange unix_timestamp unixepoch upper_inc upper_inf utc_date utc_time \
    utc_timestamp week weekday weekofyear year yearweek";

const COLLECTIONS: &str = "array array_append array_cat array_contains array_dims array_fill array_length \
    array_lower array_ndims array_position array_positions array_prepend array_remove array_replace \
    array_size array_to_json array_to_string array_upper cardinality generate_series generate_subscripts \
    isjson json json_agg json_array json_array_append json_array_elements json_array_elements_text \
    json_array_length json_arrayagg json_build_array json_build_object json_contains json_contains_path \
    json_depth json_each json_each_text json_exists json_extract json_extract_path json_extract_path_text \
    json_extract_scalar json_group_array json_group_object json_insert json_keys json_length \
    json_merge_patch json_merge_preserve json_modify json_object json_object_agg json_object_keys \
    json_objectagg json_overlaps json_patch json_populate_record json_populate_recordset json_pretty \
    json_query json_quote json_remove json_replace json_search json_set json_strip_nulls json_to_record \
    json_to_recordset json_tree json_type json_typeof json_unquote json_valid json_value jsonb jsonb_agg \
    jsonb_array_elements jsonb_array_elements_text jsonb_array_length jsonb_build_array jsonb_build_object \
    jsonb_each jsonb_each_text jsonb_exists jsonb_extract jsonb_extract_path jsonb_extract_path_text \
    jsonb_insert jsonb_object jsonb_object_agg jsonb_object_keys jsonb_path_exists jsonb_path_match \
    jsonb_path_query jsonb_path_query_array jsonb_path_query_first jsonb_populate_record \
    jsonb_populate_recordset jsonb_pretty jsonb_set jsonb_strip_nulls jsonb_to_record jsonb_to_recordset \
    jsonb_typeof openjson range row row_to_json to_json to_jsonb unnest xpath xpath_exists";

const OTHERS: &str = "abbrev all any broadcast choose coalesce convert cube current_catalog current_database \
    current_schema current_user database family found_rows gen_random_uuid greatest host if iff ifnull iif \
    inet6_aton inet6_ntoa inet_aton inet_ntoa isnull last_insert_id last_insert_rowid least likely masklen \
    network newid nullif num_nonnulls num_nulls nvl nvl2 pg_size_pretty pg_typeof rollup row_count \
    session_user some sqlite_version try_convert typeof unlikely user uuid uuid_generate_v4 version \
    zeroblob";

/// To most grammars, the type in SQL Server's `CONVERT(varchar(10), a)` is a call.
const TYPES: &str = "binary datetime2 decimal numeric nvarchar varbinary varchar";

/// These describe the schema, its size or the server.
const CATALOG: &str = "changes charset col_description col_length col_name collation columnproperty connection_id \
    current_role current_schemas databasepropertyex db_id db_name duckdb_columns duckdb_constraints \
    duckdb_indexes duckdb_schemas duckdb_tables duckdb_views enum_first enum_last enum_range format_type \
    index_col indexproperty inet_client_addr inet_server_addr inet_server_port obj_description \
    object_definition object_id object_name object_schema_name objectproperty objectpropertyex pg_backend_pid \
    pg_blocking_pids pg_client_encoding pg_column_size pg_conf_load_time pg_current_wal_lsn pg_database_size \
    pg_describe_object pg_encoding_to_char pg_function_is_visible pg_get_constraintdef pg_get_expr \
    pg_get_function_arguments pg_get_function_identity_arguments pg_get_function_result pg_get_functiondef \
    pg_get_indexdef pg_get_keywords pg_get_partkeydef pg_get_ruledef pg_get_serial_sequence \
    pg_get_statisticsobjdef pg_get_triggerdef pg_get_userbyid pg_get_viewdef pg_indexes_size pg_is_in_recovery \
    pg_last_wal_receive_lsn pg_last_wal_replay_lsn pg_last_xact_replay_timestamp pg_partition_ancestors \
    pg_partition_root pg_partition_tree pg_postmaster_start_time pg_relation_size pg_size_bytes \
    pg_table_is_visible pg_table_size pg_tablespace_size pg_total_relation_size pg_type_is_visible \
    pg_wal_lsn_diff schema schema_id schema_name serverproperty shobj_description sqlite_source_id stats_date \
    suser_name suser_sname system_user to_regclass to_regnamespace to_regproc to_regtype total_changes type_id \
    type_name user_name";

/// How the names of built-in functions begin that write, wait, run SQL or read files.
const HARMFUL_PREFIXES: &str = "cursor_to_xml database_to_xml dblink lo_ load_ pg_advisory pg_cancel pg_create \
    pg_drop pg_file pg_hba pg_logical pg_ls pg_notify pg_promote pg_read pg_reload pg_replication pg_rotate \
    pg_show_all pg_sleep pg_stat_file pg_stat_reset pg_switch pg_terminate pg_try_advisory query_to_xml \
    schema_to_xml set_config setval table_to_xml ts_rewrite ts_stat";

/// How the names of PostgreSQL's functions with effects begin.
const EFFECT_PREFIXES: [&str; 9] =
    ["brin_", "current_setting", "dblink", "gin_clean", "lo_", "nextval", "pg_", "setseed", "ts_stat"];

pub(crate) fn fold(name: &Ident) -> String {
    if name.quote_style.is_some() { name.value.clone() } else { name.value.to_ascii_lowercase() }
}

/// The name without its schema, if it may be that of a built-in function.
pub(crate) fn built_in(name: &[String]) -> Option<&str> {
    match name {
        [name] => Some(name),
        [schema, name] if schema == "pg_catalog" => Some(name),
        _ => None,
    }
}

pub(crate) fn only_computes(name: &[String]) -> bool {
    built_in(name).is_some_and(|name| {
        [AGGREGATES, NUMBERS, TEXT, TIME, COLLECTIONS, OTHERS, TYPES, CATALOG]
            .iter()
            .any(|list| is_listed(list, name))
    })
}

pub(crate) fn has_effects(name: &str) -> bool {
    HARMFUL_PREFIXES.split_ascii_whitespace().any(|prefix| name.starts_with(prefix))
}

/// PostgreSQL runs `(x).f` as `f(x)`. Only the name tells such a call from a column.
pub(crate) fn may_be_a_call(field: &str) -> bool {
    EFFECT_PREFIXES.iter().any(|prefix| field.starts_with(prefix))
}
