//! A [`Histogram`] as a metric.

use std::fmt;

use prometheus_client::encoding::{EncodeMetric, MetricEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;

use crate::Histogram;
use crate::status::BOUNDS;

#[derive(Debug)]
pub struct Buckets(pub Histogram);

impl EncodeMetric for Buckets {
    fn encode(&self, mut encoder: MetricEncoder) -> fmt::Result {
        let Histogram { counts, sum } = self.0;
        // The encoder adds the buckets up.
        let buckets: Vec<_> = BOUNDS
            .into_iter()
            .chain([f64::INFINITY])
            .zip(counts)
            .collect();
        encoder.encode_histogram::<NoLabelSet>(sum, counts.iter().sum(), &buckets, None)
    }

    fn metric_type(&self) -> MetricType {
        MetricType::Histogram
    }
}
