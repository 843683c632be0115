//! The functions that only compute. Any other may write, wait, run SQL or read a file.

use sqlparser::ast::Ident;

use crate::names::is_listed;

const AGGREGATES: &str = "any_value array_agg avg bit_and bit_or bit_xor bool_and bool_or corr count count_big \
    covar_pop covar_samp cume_dist dense_rank every first_value group_concat grouping lag last_value lead max \
    median min mode nth_value ntile percent_rank percentile_cont percentile_disc rank regr_intercept regr_r2 \
    regr_slope row_number stddev stddev_pop stddev_samp stdev string_agg sum total var_pop var_samp variance";

const NUMBERS: &str = "abs acos asin atan atan2 cbrt ceil ceiling cos cot degrees div exp floor ln log log10 \
    log2 mod pi pow power radians rand random round sign sin sqrt tan trunc truncate width_bucket";

const TEXT: &str = "ascii bit_length btrim char char_length character_length charindex chr concat concat_ws \
    datalength decode encode field find_in_set format glob hex initcap instr lcase left len length locate lower \
    lpad ltrim md5 mid octet_length overlay patindex plainto_tsquery position printf quote regexp_count \
    regexp_instr regexp_like regexp_match regexp_matches regexp_replace regexp_split_to_array \
    regexp_split_to_table regexp_substr repeat replace reverse right rpad rtrim sha1 sha2 sha256 similarity \
    split_part starts_with string_split string_to_array strpos stuff substr substring substring_index to_char \
    to_hex to_number to_tsquery to_tsvector translate trim ts_headline ts_rank ucase unhex unicode upper \
    websearch_to_tsquery";

const TIME: &str = "adddate age clock_timestamp convert_tz curdate current_date current_time current_timestamp \
    curtime date date_add date_bin date_format date_part date_sub date_trunc dateadd datediff datefromparts \
    datename datepart datetime datetrunc day dayname dayofmonth dayofweek dayofyear eomonth extract \
    from_unixtime getdate getutcdate hour julianday last_day localtime localtimestamp make_date make_interval \
    make_timestamp minute month monthname now quarter second str_to_date strftime subdate sysdate sysdatetime \
    time timediff timestamp timestampadd timestampdiff timezone to_date to_timestamp unix_timestamp unixepoch \
    utc_timestamp week weekday year yearweek";

const COLLECTIONS: &str = "array array_append array_cat array_length array_position array_remove array_to_json \
    array_to_string cardinality generate_series json json_agg json_array json_array_elements \
    json_array_elements_text json_array_length json_arrayagg json_build_array json_build_object json_contains \
    json_each json_each_text json_extract json_extract_path json_extract_path_text json_group_array \
    json_group_object json_keys json_length json_object json_object_agg json_object_keys json_objectagg \
    json_query json_tree json_type json_typeof json_unquote json_valid json_value jsonb_agg \
    jsonb_array_elements jsonb_array_elements_text jsonb_array_length jsonb_build_array jsonb_build_object \
    jsonb_each jsonb_each_text jsonb_extract_path jsonb_extract_path_text jsonb_object_agg jsonb_object_keys \
    jsonb_path_exists jsonb_path_query jsonb_pretty jsonb_set jsonb_typeof row row_to_json to_json to_jsonb unnest";

const OTHERS: &str = "all any coalesce convert cube current_catalog current_database current_schema current_user \
    database gen_random_uuid greatest if ifnull iif isnull least newid nullif nvl pg_size_pretty pg_typeof \
    rollup session_user some sqlite_version typeof user uuid version";

/// How the names of PostgreSQL's functions with effects begin.
const EFFECT_PREFIXES: [&str; 9] =
    ["brin_", "current_setting", "dblink", "gin_clean", "lo_", "nextval", "pg_", "setseed", "ts_stat"];

pub(crate) fn fold(name: &Ident) -> String {
    if name.quote_style.is_some() { name.value.clone() } else { name.value.to_ascii_lowercase() }
}

pub(crate) fn only_computes(name: &[String]) -> bool {
    let name = match name {
        [name] => name,
        [schema, name] if schema == "pg_catalog" => name,
        _ => return false,
    };
    [AGGREGATES, NUMBERS, TEXT, TIME, COLLECTIONS, OTHERS].iter().any(|list| is_listed(list, name))
}

/// PostgreSQL runs `(x).f` as `f(x)`. Only the name tells such a call from a column.
pub(crate) fn may_be_a_call(field: &str) -> bool {
    EFFECT_PREFIXES.iter().any(|prefix| field.starts_with(prefix))
}
