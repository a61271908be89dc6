//! The functions that take one number and give another.

use chrono::{DateTime, Datelike, Timelike, Utc};

pub(super) fn of_value(name: &str) -> Option<fn(f64) -> f64> {
    Some(match name {
        "abs" => f64::abs,
        "acos" => f64::acos,
        "acosh" => f64::acosh,
        "asin" => f64::asin,
        "asinh" => f64::asinh,
        "atan" => f64::atan,
        "atanh" => f64::atanh,
        "ceil" => f64::ceil,
        "cos" => f64::cos,
        "cosh" => f64::cosh,
        "deg" => |value| value * 180.0 / std::f64::consts::PI,
        "exp" => f64::exp,
        "floor" => f64::floor,
        "ln" => f64::ln,
        "log10" => f64::log10,
        "log2" => f64::log2,
        "rad" => |value| value * std::f64::consts::PI / 180.0,
        "sgn" => |value| if value == 0.0 { value } else { value.signum() },
        "sin" => f64::sin,
        "sinh" => f64::sinh,
        "sqrt" => f64::sqrt,
        "tan" => f64::tan,
        "tanh" => f64::tanh,
        _ => return None,
    })
}

/// The functions that take Unix seconds, and give a part of that date in UTC.
pub(super) fn of_time(name: &str) -> Option<fn(f64) -> f64> {
    Some(match name {
        "day_of_month" => |time| part_of(time, |date| date.day().into()),
        "day_of_week" => |time| part_of(time, |date| date.weekday().num_days_from_sunday().into()),
        "day_of_year" => |time| part_of(time, |date| date.ordinal().into()),
        "days_in_month" => |time| part_of(time, |date| date.num_days_in_month().into()),
        "hour" => |time| part_of(time, |date| date.hour().into()),
        "minute" => |time| part_of(time, |date| date.minute().into()),
        "month" => |time| part_of(time, |date| date.month().into()),
        "year" => |time| part_of(time, |date| date.year().into()),
        _ => return None,
    })
}

fn part_of(time_s: f64, part: fn(DateTime<Utc>) -> f64) -> f64 {
    DateTime::from_timestamp(time_s as i64, 0).filter(|_| !time_s.is_nan()).map_or(f64::NAN, part)
}

/// Gives nothing if the bounds are in the wrong order, and NaN if any of the three is NaN.
pub(super) fn clamp(value: f64, low: f64, high: f64) -> Option<f64> {
    if low.is_nan() || high.is_nan() { Some(f64::NAN) } else { (low <= high).then(|| value.clamp(low, high)) }
}
