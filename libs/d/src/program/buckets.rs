//! The buckets of the three histograms, numbered from 0 in rising order.

use crate::limits;
use std::sync::Arc;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Buckets {
    /// `quantize`: -2^62, ..., -1, 0, 1, ..., 2^62. A value is rounded towards zero.
    Powers,
    /// `lquantize`: below `base`, then `levels` steps, then the rest.
    Linear { base: i64, step: i64, levels: usize },
    /// `llquantize`: below the first bound, then from each bound to the next.
    Bounds(Arc<[i64]>),
}

const ZERO: usize = 63;

/// What is wrong with a histogram's parameters: which of them, a message and a hint.
pub(crate) type BucketError = (usize, &'static str, &'static str);

fn require(holds: bool, misfit: BucketError) -> Result<(), BucketError> {
    if holds { Ok(()) } else { Err(misfit) }
}

impl Buckets {
    pub fn linear(base: i64, limit: i64, step: i64) -> Result<Self, BucketError> {
        let scale = "divide the value, say by 1000, to make the range smaller";
        require(i32::try_from(base).is_ok(), (0, "the lower bound must fit in 32 bits", scale))?;
        require(i32::try_from(limit).is_ok(), (1, "the upper bound must fit in 32 bits", scale))?;
        let order = "write `lquantize(value, lower, upper, step)`";
        require(base < limit, (1, "the upper bound must be greater than the lower bound", order))?;
        require(step > 0, (2, "the step must be greater than 0", order))?;
        require(step <= u16::MAX.into(), (2, "the step must fit in 16 bits", scale))?;
        let levels = ((limit - base) / step) as usize;
        require(levels > 0, (2, "the step is larger than the range", order))?;
        require(levels <= limits::BUCKETS, (1, "there are more than 65535 levels", "take a larger step"))?;
        Ok(Self::Linear { base, step, levels })
    }

    pub fn log_linear(parameters: [i64; 4]) -> Result<Self, BucketError> {
        let hint =
            "write `llquantize(value, factor, low, high, steps)`, such as `llquantize(x, 10, 0, 6, 20)`";
        for (place, parameter) in parameters.into_iter().enumerate() {
            require(u16::try_from(parameter).is_ok(), (place, "this must be from 0 to 65535", hint))?;
        }
        let [factor, low, high, steps] = parameters;
        require(factor >= 2, (0, "the factor must be 2 or more", hint))?;
        require(low < high, (2, "the high magnitude must be greater than the low one", hint))?;
        require(steps >= factor, (3, "there must be at least as many steps as the factor", hint))?;
        let power =
            std::iter::successors(Some(factor), |power| power.checked_mul(factor)).find(|p| *p >= steps);
        let even = steps % factor == 0 && power.is_some_and(|power| power % steps == 0);
        require(even, (3, "the steps must be a multiple of the factor, and divide a power of it", hint))?;
        let top = factor.checked_pow(high as u32 + 1);
        let top = top.ok_or((2, "the factor to the power of high + 1 overflows 64 bits", hint))?;
        let mut bounds = Vec::new();
        for magnitude in low..=high {
            let (from, to) = (factor.pow(magnitude as u32), factor.pow(magnitude as u32 + 1));
            bounds.extend((from..to).step_by((to / steps).max(1) as usize));
            require(
                bounds.len() < limits::BUCKETS,
                (3, "there are more than 65535 buckets", "take fewer steps"),
            )?;
        }
        bounds.push(top);
        Ok(Self::Bounds(bounds.into()))
    }

    pub fn count(&self) -> usize {
        match self {
            Self::Powers => 2 * ZERO + 1,
            Self::Linear { levels, .. } => levels + 2,
            Self::Bounds(bounds) => bounds.len() + 1,
        }
    }

    /// The bucket of a value.
    #[inline]
    pub fn of(&self, value: i64) -> usize {
        match self {
            Self::Powers => {
                let distance = (64 - value.unsigned_abs().leading_zeros() as usize).min(ZERO);
                if value < 0 { ZERO - distance } else { ZERO + distance }
            }
            Self::Linear { base, .. } if value < *base => 0,
            Self::Linear { base, step, levels } => {
                1 + (*levels).min((value.abs_diff(*base) / *step as u64) as usize)
            }
            Self::Bounds(bounds) => bounds.partition_point(|bound| *bound <= value),
        }
    }

    /// The bucket of a value that has a fraction.
    pub fn of_float(&self, value: f64) -> usize {
        self.of(if *self == Self::Powers { value } else { value.floor() } as i64)
    }

    /// The value that a bucket is shown as. That of an underflow is one below the next bucket's.
    pub fn value(&self, bucket: usize) -> i64 {
        match self {
            Self::Powers if bucket == ZERO => 0,
            Self::Powers if bucket > ZERO => 1 << (bucket - ZERO - 1),
            Self::Powers => -(1 << (ZERO - bucket - 1)),
            _ if bucket == 0 => self.value(1) - 1,
            Self::Linear { base, step, .. } => base + (bucket as i64 - 1) * step,
            Self::Bounds(bounds) => bounds[bucket - 1],
        }
    }

    /// The least and the greatest value in a bucket, where it has such.
    pub fn range(&self, bucket: usize) -> (Option<i64>, Option<i64>) {
        let least = |bucket: usize| match self {
            Self::Powers if bucket < ZERO => self.value(bucket - 1) + 1,
            _ => self.value(bucket),
        };
        ((bucket > 0).then(|| least(bucket)), (bucket + 1 < self.count()).then(|| least(bucket + 1) - 1))
    }

    pub fn label(&self, bucket: usize) -> String {
        match self {
            Self::Powers => self.value(bucket).to_string(),
            _ if bucket == 0 => format!("< {}", self.value(1)),
            _ if bucket + 1 == self.count() => format!(">= {}", self.value(bucket)),
            _ => self.value(bucket).to_string(),
        }
    }

    /// The buckets that dtrace shows of a histogram with nothing in it.
    pub fn shown_when_empty(&self) -> std::ops::RangeInclusive<usize> {
        match self {
            Self::Powers => ZERO - 1..=ZERO + 1,
            Self::Linear { .. } => 0..=2,
            Self::Bounds(_) => 0..=1,
        }
    }
}
