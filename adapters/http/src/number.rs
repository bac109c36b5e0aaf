//! Numbers are equal by value: `19.90` is `19.9` and `1.99e1`. No digit is rounded away.

use bigdecimal::BigDecimal;
use pubtx_contract::Json;

/// Parsing takes quadratic time, so a longer number is equal only to its own digits.
const MAX_DIGITS: usize = 1000;

/// Text counts only if it is spelled as a JSON number, so that `007` is not 7.
pub(crate) fn are_equal(one: &str, other: &str) -> bool {
    let value = |text: &str| {
        let is_number = text.len() <= MAX_DIGITS && matches!(Json::parse(text), Ok(Json::Number(_)));
        // Beyond this, taking zeros off the digits could overflow the exponent.
        let is_in_range = |number: &BigDecimal| i32::try_from(number.fractional_digit_count()).is_ok();
        let number = is_number.then(|| text.parse().ok())?.filter(is_in_range)?;
        Some(number.normalized().into_bigint_and_exponent())
    };
    one == other || value(one).is_some_and(|one| Some(one) == value(other))
}
