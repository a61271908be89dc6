//! A job on YARN, from its run to its page after the cluster is gone.
