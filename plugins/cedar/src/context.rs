//! A call's arguments, claims and category as Cedar's `context`.
//!
//! Cedar's own JSON reader is not used. It refuses nulls and fractions, and it would let an agent make an entity
//! or an extension value of any argument by writing `__entity` or `__extn`.

use std::sync::LazyLock;

use callgate_sdk::{Call, Number, Value, json};
use cedar_policy::{Context, RestrictedExpression};
use cedar_policy_core::ast::EntityType;
use cedar_policy_core::validator::types::{EntityKind, Type};

use crate::request::{entity_type, uid};
use crate::usage::Path;

const DECIMAL_PLACES: usize = 4;
const DECIMAL_LIMIT: f64 = 922_337_203_685_477.0;

/// The type of a number that is neither a `Long` nor a `decimal`. Rounding it could carry it across a limit, and
/// leaving it out would hide it from `has`. As an entity it equals no number, and ordering it is an error.
static OUT_OF_RANGE: LazyLock<EntityType> = LazyLock::new(|| entity_type("NumberTooLargeOrTooPrecise"));

/// `declared` is the schema's type for this action's context, and `decimals` are the paths that the policies
/// compare only with decimals.
pub(crate) fn of(
    call: &Call,
    arguments: &Value,
    declared: Option<&Type>,
    decimals: &[Path],
) -> Result<Context, String> {
    let no_claims = json!({});
    let claims = if call.caller.claims.is_null() { &no_claims } else { &call.caller.claims };
    let members = [("arguments", arguments), ("claims", claims), ("category", &json!(call.category))];
    let pairs = Converter { decimals, path: Vec::new() }.members(members.into_iter(), declared)?;
    Context::from_pairs(pairs).map_err(|error| format!("the call does not fit the schema: {error}"))
}

/// Runs the parser of each extension type, which compiles its regular expressions.
pub(crate) fn warm_up() {
    LazyLock::force(&OUT_OF_RANGE);
    let samples = [
        ("decimal", "-1234567890.5"),
        ("ipaddr", "127.0.0.1/8"),
        ("datetime", "2026-01-01T00:00:00.000+0100"),
        ("duration", "1d2h3m4s5ms"),
    ];
    let _ = Context::from_pairs(
        samples.into_iter().filter_map(|(name, text)| Some((name.to_owned(), extension(name, text)?))),
    );
}

struct Converter<'a> {
    decimals: &'a [Path],
    /// The keys that lead from `context` to the value at hand.
    path: Vec<&'a str>,
}

impl<'a> Converter<'a> {
    /// Keys that the schema does not declare are kept, since one action stands for every tool.
    fn members(
        &mut self,
        members: impl Iterator<Item = (&'a str, &'a Value)>,
        declared: Option<&Type>,
    ) -> Result<Vec<(String, RestrictedExpression)>, String> {
        let mut pairs = Vec::new();
        for (key, value) in members.filter(|(_, value)| !value.is_null()) {
            let declared = match declared {
                Some(Type::Record { attrs, .. }) => {
                    attrs.get_attr(key).map(|attribute| &*attribute.attr_type)
                }
                _ => None,
            };
            self.path.push(key);
            pairs.push((key.to_owned(), self.value(value, declared)?));
            self.path.pop();
        }
        Ok(pairs)
    }

    fn value(&mut self, value: &'a Value, declared: Option<&Type>) -> Result<RestrictedExpression, String> {
        let converted = match (value, declared) {
            (Value::Bool(flag), None | Some(Type::Bool(_))) => Some(RestrictedExpression::new_bool(*flag)),
            (Value::String(text), None | Some(Type::String)) => {
                Some(RestrictedExpression::new_string(text.clone()))
            }
            (Value::String(text), Some(Type::ExtensionType { name })) => {
                extension(name.basename_as_ref().as_ref(), text)
            }
            (Value::Number(number), None) => Some(self.undeclared_number(number)),
            (Value::Number(number), Some(Type::Long)) => long(number),
            (Value::Number(number), Some(Type::ExtensionType { name }))
                if name.basename_as_ref().as_ref() == "decimal" =>
            {
                decimal(number)
            }
            (Value::Array(elements), None) => Some(self.set(elements, None)?),
            (Value::Array(elements), Some(Type::Set { element_type })) => {
                Some(self.set(elements, element_type.as_deref())?)
            }
            (Value::Object(members), None | Some(Type::Record { .. })) => {
                let pairs =
                    self.members(members.iter().map(|(key, value)| (key.as_str(), value)), declared)?;
                Some(RestrictedExpression::new_record(pairs).map_err(|error| error.to_string())?)
            }
            (Value::String(id), Some(Type::Entity(EntityKind::Entity(types)))) => {
                types.get_single_entity().map(|entity_type| entity(entity_type, id))
            }
            _ => None,
        };
        converted.ok_or_else(|| {
            let expected = declared.map(ToString::to_string).unwrap_or_default();
            let remedy = match (value, declared) {
                (Value::Number(number), Some(Type::Long)) if decimal_text(number).is_some() => {
                    ": send a whole number, or declare it as `decimal`"
                }
                _ => "",
            };
            format!("`{}` does not fit its type in the schema, {expected}{remedy}", self.path.join("."))
        })
    }

    fn set(
        &mut self,
        elements: &'a [Value],
        declared: Option<&Type>,
    ) -> Result<RestrictedExpression, String> {
        let elements = elements.iter().filter(|element| !element.is_null());
        let converted: Result<Vec<_>, _> = elements.map(|element| self.value(element, declared)).collect();
        converted.map(RestrictedExpression::new_set)
    }

    /// JSON has one kind of number, so `20` and `20.0` must be judged alike, and a price may be `20` or `19.99`.
    fn undeclared_number(&self, number: &Number) -> RestrictedExpression {
        let wants_decimal = self.decimals.iter().any(|path| *path == self.path);
        let whole = if wants_decimal { None } else { long(number) };
        whole.or_else(|| decimal(number)).unwrap_or_else(|| entity(&OUT_OF_RANGE, &number.to_string()))
    }
}

fn long(number: &Number) -> Option<RestrictedExpression> {
    let whole_float =
        || number.as_f64().filter(|float| float.fract() == 0.0 && float.abs() < i64::MAX as f64);
    number.as_i64().or_else(|| whole_float().map(|float| float as i64)).map(RestrictedExpression::new_long)
}

fn decimal(number: &Number) -> Option<RestrictedExpression> {
    decimal_text(number).map(RestrictedExpression::new_decimal)
}

/// Writes a number as the argument of `decimal(...)`, if a decimal can hold it exactly.
pub(crate) fn decimal_text(number: &Number) -> Option<String> {
    let text = number.as_f64().filter(|float| float.abs() <= DECIMAL_LIMIT)?.to_string();
    let (whole, fraction) = text.split_once('.').unwrap_or((&text, "0"));
    (fraction.len() <= DECIMAL_PLACES).then(|| format!("{whole}.{fraction}"))
}

fn extension(type_name: &str, text: &str) -> Option<RestrictedExpression> {
    match type_name {
        "decimal" => Some(RestrictedExpression::new_decimal(text)),
        "ipaddr" => Some(RestrictedExpression::new_ip(text)),
        "datetime" => Some(RestrictedExpression::new_datetime(text)),
        "duration" => Some(RestrictedExpression::new_duration(text)),
        _ => None,
    }
}

fn entity(entity_type: &EntityType, id: &str) -> RestrictedExpression {
    RestrictedExpression::new_entity_uid(uid(entity_type, id).into())
}
