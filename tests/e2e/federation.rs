//! HDFS behind `viewfs://` and routers.
