//! Keeps one client for each bucket and each NameNode, however many storages lie there.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use object_store::ObjectStore;
use parking_lot::Mutex;

use crate::error::Error;
use crate::hdfs::HdfsClient;
use crate::s3;

/// The clients that the clones of an `Access` share, with their credentials and connections.
///
/// A clone may have been given other settings, so a client is found by all the settings that it was built from.
#[derive(Clone, Default)]
pub struct Clients {
    s3: Shared<Vec<Arc<s3::Client>>>,
    hdfs: Shared<Vec<(HdfsTarget, Arc<HdfsClient>)>>,
    cloud: Shared<HashMap<String, Arc<dyn ObjectStore>>>,
}

type Shared<T> = Arc<Mutex<T>>;

/// A name service, and the settings with which it is reached.
#[derive(PartialEq)]
pub(crate) struct HdfsTarget {
    pub authority: String,
    pub config: Option<hadoop::Config>,
    pub identity: hadoop::Identity,
}

impl Clients {
    pub(crate) fn s3(&self, target: s3::Target) -> Arc<s3::Client> {
        let mut clients = self.s3.lock();
        if let Some(client) = clients.iter().find(|client| client.target == target) {
            return client.clone();
        }
        let client = Arc::new(s3::Client::new(target));
        clients.push(client.clone());
        client
    }

    pub(crate) fn cloud(&self, store: &str) -> Result<Arc<dyn ObjectStore>, Error> {
        let mut clients = self.cloud.lock();
        if !clients.contains_key(store) {
            clients.insert(store.to_owned(), crate::cloud::client(store)?);
        }
        Ok(clients[store].clone())
    }

    pub(crate) fn hdfs(
        &self,
        target: HdfsTarget,
        build: impl FnOnce() -> Result<HdfsClient, Error>,
    ) -> Result<Arc<HdfsClient>, Error> {
        let mut clients = self.hdfs.lock();
        if let Some((_, client)) = clients.iter().find(|(known, _)| *known == target) {
            return Ok(client.clone());
        }
        let client = Arc::new(build()?);
        clients.push((target, client.clone()));
        Ok(client)
    }
}

impl fmt::Debug for Clients {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Clients")
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::sync::Arc;
    use std::sync::atomic::{AtomicUsize, Ordering};

    use aws_credential_types::Credentials;
    use aws_credential_types::provider::SharedCredentialsProvider;

    use futures::StreamExt;

    use crate::access::Access;
    use crate::s3::AwsKeys;

    fn keys(id: &str) -> AwsKeys {
        let provider = SharedCredentialsProvider::new(Credentials::new(id, "secret", None, None, "test"));
        AwsKeys { provider, region: None, endpoint: None }
    }

    #[test]
    fn one_client_serves_a_bucket_unless_the_keys_differ() {
        let access = Access { aws_keys: Some(keys("a")), ..Access::default() };
        let clients_after = |access: &Access, url: &str| {
            access.storage(&url.parse().unwrap()).unwrap();
            access.clients.s3.lock().len()
        };
        assert_eq!(clients_after(&access, "s3://one/a"), 1);
        assert_eq!(clients_after(&access.clone(), "s3://one/b"), 1);
        assert_eq!(clients_after(&Access { kms_key: Some("key".into()), ..access.clone() }, "s3://one/a"), 1);
        assert_eq!(clients_after(&access, "s3://two/a"), 2);
        assert_eq!(clients_after(&Access { aws_keys: Some(keys("b")), ..access.clone() }, "s3://one/a"), 3);
        assert_eq!(clients_after(&Access { aws_keys: None, ..access.clone() }, "s3://one/a"), 4);
        assert_eq!(clients_after(&Access { requester_pays: true, ..access.clone() }, "s3://one/a"), 5);
    }

    /// Starts a store that has no object, and returns its address and the number of connections that it has accepted.
    fn empty_store() -> (String, Arc<AtomicUsize>) {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        let connections = Arc::new(AtomicUsize::new(0));
        let count = connections.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                count.fetch_add(1, Ordering::Relaxed);
                std::thread::spawn(move || {
                    for _ in BufReader::new(&stream).lines().map_while(Result::ok).filter(String::is_empty) {
                        (&stream).write_all(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n").ok();
                    }
                });
            }
        });
        (endpoint, connections)
    }

    #[tokio::test]
    async fn many_reads_share_few_connections_and_a_full_buffer_holds_up_no_other_read() {
        let (endpoint, connections) = empty_store();
        let keys = AwsKeys { endpoint: Some(endpoint), region: Some("us-east-1".into()), ..keys("a") };
        let access = Access { aws_keys: Some(keys), ..Access::default() };
        let head = async |number: u32| {
            let storage = access.storage(&format!("s3://bucket/{number}").parse().unwrap()).unwrap();
            assert!(storage.head("key").await.unwrap().is_none());
        };
        let mut reads = futures::stream::iter(0..500).map(head).buffered(500);
        reads.next().await;
        head(500).await;
        assert_eq!(reads.count().await, 499);
        // The pool keeps a connection that it began to open for a request which then got an idle one.
        assert!(connections.load(Ordering::Relaxed) <= 256, "{connections:?}");
    }

    #[test]
    fn one_client_serves_a_namenode_unless_the_user_differs() {
        let access = Access { hadoop_config: Some(hadoop::Config::default()), ..Access::default() };
        let clients_after = |access: &Access, url: &str| {
            access.storage(&url.parse().unwrap()).unwrap();
            access.clients.hdfs.lock().len()
        };
        assert_eq!(clients_after(&access, "hdfs://127.0.0.1:1/a"), 1);
        assert_eq!(clients_after(&access, "hdfs://127.0.0.1:1/b"), 1);
        assert!(access.storage(&"hdfs://127.0.0.1:1/.snapshot/s".parse().unwrap()).is_err());
        let hadoop_identity = hadoop::Identity { user: Some("ann".into()), ..hadoop::Identity::default() };
        assert_eq!(clients_after(&Access { hadoop_identity, ..access }, "hdfs://127.0.0.1:1/a"), 2);
    }
}
