//! A table of results, as its backend declares it.

use super::cell::Number;
use serde::Deserialize;
use serde::Serialize;
use tracetap_abi::Percentiles;
use tracetap_abi::raw;

/// What a table keeps for each key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TableKind {
    Count,
    Sum,
    Min,
    Max,
    Mean,
    Histogram,
    Buckets,
    Percentiles,
}

impl TableKind {
    pub(crate) fn of(kind: raw::tt_table_kind) -> Option<Self> {
        Some(match kind {
            raw::TT_COUNT | raw::TT_RUNNING_COUNT => Self::Count,
            raw::TT_SUM => Self::Sum,
            raw::TT_MIN => Self::Min,
            raw::TT_MAX => Self::Max,
            raw::TT_MEAN => Self::Mean,
            raw::TT_HISTOGRAM => Self::Histogram,
            raw::TT_BUCKETS => Self::Buckets,
            raw::TT_PERCENTILES => Self::Percentiles,
            _ => return None,
        })
    }

    pub(crate) fn raw(self) -> raw::tt_table_kind {
        (0..=raw::TT_PERCENTILES).find(|kind| Self::of(*kind) == Some(self)).unwrap_or_default()
    }

    pub(crate) fn has_buckets(self) -> bool {
        matches!(self, Self::Histogram | Self::Buckets | Self::Percentiles)
    }

    #[inline]
    pub(crate) fn bucket(self, number: Number) -> i64 {
        let value = number.truncated();
        match self {
            Self::Percentiles => Percentiles::bucket(number.as_float()),
            Self::Buckets => value,
            Self::Histogram => {
                value.unsigned_abs().checked_ilog2().map_or(0, |power| value.signum() << power)
            }
            _ => 0,
        }
    }
}

/// A table, as its backend declared it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TableInfo {
    pub name: String,
    pub kind: TableKind,
    pub keys: Vec<String>,
    pub stage: u8,
    /// Its backend has a presenter, which shows it.
    pub presented: bool,
    /// See `tt_results::set_top`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub top: Option<u32>,
    /// See `tt_results::set_bounds`. Only the traced program needs them.
    #[serde(skip)]
    pub bounds: Vec<i64>,
}
