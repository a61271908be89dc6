//! Reading YARN's aggregated logs.
