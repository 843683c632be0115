//! The time of a call in a named zone, for guests that have no zone database.

use callgate_mcp::Json;
use jiff::Timestamp;
use jiff::tz::TimeZoneDatabase;

pub(crate) fn local_time(zone: &str, time_ms: u64) -> Result<Json, String> {
    let zone = TimeZoneDatabase::bundled().get(zone).ok().filter(|zone| !zone.is_unknown());
    let zone = zone.ok_or("there is no such time zone; use an IANA name such as Asia/Tokyo")?;
    let instant = i64::try_from(time_ms).ok().and_then(|ms| Timestamp::from_millisecond(ms).ok());
    let local = instant.ok_or("the call's time is out of range")?.to_zoned_datetime(zone);
    let members: [(&str, i64); 8] = [
        ("year", local.year().into()),
        ("month", local.month().into()),
        ("day", local.day().into()),
        ("hour", local.hour().into()),
        ("minute", local.minute().into()),
        ("second", local.second().into()),
        ("weekday", local.weekday().to_monday_one_offset().into()),
        ("offset_seconds", local.offset().seconds().into()),
    ];
    Ok(Json::object(members.map(|(key, number)| (key, number.into()))))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 2026-03-08T07:00:00Z, when New York's clocks go forward.
    const CHANGE_MS: u64 = 1_772_953_200_000;

    #[test]
    fn the_offset_follows_daylight_saving_time() {
        assert_eq!(
            local_time("America/New_York", CHANGE_MS - 1000).unwrap().text(),
            r#"{"year":2026,"month":3,"day":8,"hour":1,"minute":59,"second":59,"weekday":7,"offset_seconds":-18000}"#
        );
        let after = local_time("America/New_York", CHANGE_MS).unwrap();
        assert_eq!(after.get("hour"), Some(3_u64.into()));
        assert_eq!(after.get("offset_seconds"), Some((-14_400_i64).into()));
    }

    #[test]
    fn an_unknown_zone_is_never_read_as_utc() {
        for zone in ["Asia/Tokio", "", "Etc/Unknown", "../UTC"] {
            assert!(local_time(zone, CHANGE_MS).unwrap_err().contains("no such time zone"), "{zone}");
        }
    }
}
