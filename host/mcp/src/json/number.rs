//! Numbers compared as the decimals that they spell, never as floats.

use std::cmp::Ordering;

/// An exact decimal of any length: `±0.DIGITS × 10^magnitude`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Number {
    negative: bool,
    /// No leading or trailing zeros, so zero has none at all.
    digits: Vec<u8>,
    magnitude: i128,
}

impl Number {
    /// `None` for `NaN`, the infinities, and an exponent beyond 64 bits.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix('-');
        let rest = unsigned.unwrap_or(text);
        let (mantissa, exponent) = rest.split_once(['e', 'E']).unwrap_or((rest, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let all = || whole.bytes().chain(fraction.bytes());
        if !all().all(|digit| digit.is_ascii_digit()) {
            return None;
        }
        let leading = all().take_while(|digit| *digit == b'0').count();
        let mut digits: Vec<u8> = all().skip(leading).map(|digit| digit - b'0').collect();
        while digits.pop_if(|digit| *digit == 0).is_some() {}
        if digits.is_empty() {
            return Some(Self { negative: false, digits, magnitude: 0 });
        }
        let magnitude = i128::from(exponent.parse::<i64>().ok()?) + whole.len() as i128 - leading as i128;
        Some(Self { negative: unsigned.is_some(), digits, magnitude })
    }

    /// In millionths, rounded up. `None` if negative or too large.
    pub fn to_millionths_ceil(&self) -> Option<i64> {
        let inexact = self.digits.len() as i128 > self.magnitude + 6;
        self.to_millionths_floor()?.checked_add(inexact.into())
    }

    /// In millionths, rounded down. `None` if negative or too large.
    pub fn to_millionths_floor(&self) -> Option<i64> {
        if self.negative {
            return None;
        }
        let places = usize::try_from((self.magnitude + 6).max(0)).ok()?;
        let mut digits = self.digits.iter().chain(std::iter::repeat(&0)).take(places);
        digits.try_fold(0_i64, |sum, digit| sum.checked_mul(10)?.checked_add((*digit).into()))
    }
}

impl Ord for Number {
    fn cmp(&self, other: &Self) -> Ordering {
        let size = |n: &Self| (!n.digits.is_empty(), n.magnitude);
        let absolute = size(self).cmp(&size(other)).then_with(|| self.digits.cmp(&other.digits));
        match (self.negative, other.negative) {
            (false, false) => absolute,
            (true, true) => absolute.reverse(),
            _ => other.negative.cmp(&self.negative),
        }
    }
}

impl PartialOrd for Number {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}
