//! A link in a menu or in a row of buttons.

use std::fmt::Display;

use super::address::Address;

pub struct Link {
    pub text: String,
    pub href: String,
    /// Whether the link leads to what is being shown.
    pub is_current: bool,
}

impl Link {
    pub fn new(text: impl Display, address: &Address) -> Self {
        Self { text: text.to_string(), href: address.to_string(), is_current: false }
    }

    pub fn to_cluster(cluster: &str) -> Self {
        Self::new(cluster, &Address::cluster(cluster))
    }

    pub fn current_if(self, is_current: bool) -> Self {
        Self { is_current, ..self }
    }
}
