//! What a running server tells the commands on its machine.
