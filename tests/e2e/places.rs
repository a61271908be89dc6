//! HDFS and S3 as tests see them, through clients that are not howdah's.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use archive::{Access, AwsKeys};
use aws_credential_types::Credentials;
use aws_credential_types::provider::SharedCredentialsProvider;
use aws_sdk_s3::config::{BehaviorVersion, Region};
use aws_sdk_s3::types::{BucketVersioningStatus, VersioningConfiguration};
use tokio::runtime::Runtime;
use xtask::{Hdfs, HdfsClient, Howdah, Minio, Tools};

use crate::suite::{self, Destination, Files, Source, files_in};

pub struct HdfsDir {
    pub client: HdfsClient,
    root: String,
    url: String,
}

impl HdfsDir {
    pub fn new(hdfs: &Hdfs, root: &str) -> Result<Self> {
        Ok(Self { client: hdfs.client()?, root: root.to_owned(), url: format!("{}{root}", hdfs.url) })
    }

    fn path(&self, name: &str) -> String {
        format!("{}/{name}", self.root)
    }
}

impl Source for HdfsDir {
    fn url(&self) -> String {
        self.url.clone()
    }

    fn flush(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        self.client.flush(&self.path(name), bytes)
    }

    fn close(&mut self, name: &str) -> Result<()> {
        self.client.call("close", &[&self.path(name)]).map(drop)
    }

    fn rename(&mut self, name: &str, new_name: &str) -> Result<()> {
        self.client.call("rename", &[&self.path(name), &self.path(new_name)]).map(drop)
    }

    fn delete(&mut self, name: &str) -> Result<()> {
        self.client.call("delete", &[&self.path(name)]).map(drop)
    }
}

impl Destination for HdfsDir {
    fn url(&self) -> String {
        format!("hdfs://{}", self.root)
    }

    fn files(&mut self) -> Result<Files> {
        files_in(self.client.download(&self.root)?.path())
    }
}

/// MinIO's bucket, as its root user.
pub struct Bucket {
    pub minio: Minio,
    pub s3: aws_sdk_s3::Client,
    pub runtime: Runtime,
}

pub struct Prefix<'a> {
    bucket: &'a Bucket,
    name: String,
}

fn root_keys() -> Credentials {
    Credentials::new(Minio::ACCESS_KEY, Minio::SECRET_KEY, None, None, "the test")
}

fn access_with(credentials: Credentials, endpoint: String) -> Access {
    let provider = SharedCredentialsProvider::new(credentials);
    let keys = AwsKeys { provider, region: Some("us-east-1".into()), endpoint: Some(endpoint) };
    Access { aws_keys: Some(keys), ..Access::default() }
}

impl Bucket {
    pub fn start(tools: &Tools) -> Result<Self> {
        let minio = Minio::start(tools)?;
        let config =
            aws_sdk_s3::Config::builder().behavior_version(BehaviorVersion::latest()).region(Region::new("us-east-1"));
        let config = config.credentials_provider(root_keys()).endpoint_url(minio.endpoint()).force_path_style(true);
        Ok(Self { minio, s3: aws_sdk_s3::Client::from_conf(config.build()), runtime: Runtime::new()? })
    }

    /// A machine that can reach the bucket.
    pub fn machine(&self) -> Result<Howdah> {
        let mut howdah = suite::machine()?;
        howdah.set_all(self.minio.environment());
        Ok(howdah)
    }

    pub fn access(endpoint: &str) -> Access {
        access_with(root_keys(), endpoint.to_owned())
    }

    /// Access with temporary credentials that `policy` limits.
    pub fn limited_access(&self, policy: &str) -> Result<Access> {
        let [id, secret, token] = self.session(policy)?;
        Ok(access_with(Credentials::new(id, secret, Some(token), None, "the test"), self.minio.endpoint()))
    }

    pub fn enable_versioning(&self) -> Result<()> {
        let enabled = VersioningConfiguration::builder().status(BucketVersioningStatus::Enabled).build();
        let request = self.s3.put_bucket_versioning().bucket(Minio::BUCKET).versioning_configuration(enabled);
        self.runtime.block_on(request.send())?;
        Ok(())
    }

    pub fn prefix(&self, name: &str) -> Prefix<'_> {
        Prefix { bucket: self, name: name.to_owned() }
    }

    pub fn keys(&self, prefix: &str) -> Result<Vec<String>> {
        let listing = self.runtime.block_on(self.s3.list_objects_v2().bucket(Minio::BUCKET).prefix(prefix).send())?;
        anyhow::ensure!(listing.is_truncated != Some(true), "the test has too many keys");
        Ok(listing.contents().iter().filter_map(|object| object.key.clone()).collect())
    }

    pub fn get(&self, key: &str) -> Result<Vec<u8>> {
        self.runtime.block_on(async {
            Ok(self.s3.get_object().bucket(Minio::BUCKET).key(key).send().await?.body.collect().await?.to_vec())
        })
    }

    pub fn put(&self, key: &str, bytes: Vec<u8>) -> Result<()> {
        self.runtime.block_on(self.s3.put_object().bucket(Minio::BUCKET).key(key).body(bytes.into()).send())?;
        Ok(())
    }

    pub fn unfinished_uploads(&self) -> Result<usize> {
        Ok(self.upload_ids()?.len())
    }

    /// The ids of all open multipart uploads.
    pub fn upload_ids(&self) -> Result<BTreeSet<String>> {
        let listing = self.runtime.block_on(self.s3.list_multipart_uploads().bucket(Minio::BUCKET).send())?;
        Ok(listing.uploads().iter().filter_map(|upload| upload.upload_id.clone()).collect())
    }

    /// Starts a multipart upload as another program would, and returns its id.
    pub fn start_upload(&self, key: &str) -> Result<String> {
        let request = self.s3.create_multipart_upload().bucket(Minio::BUCKET).key(key);
        self.runtime.block_on(request.send())?.upload_id.context("the upload has no id")
    }

    /// Temporary credentials that `policy` limits: the key's id, its secret and the token.
    pub fn session(&self, policy: &str) -> Result<[String; 3]> {
        let config =
            aws_sdk_sts::Config::builder().behavior_version(BehaviorVersion::latest()).region(Region::new("us-east-1"));
        let sts = aws_sdk_sts::Client::from_conf(
            config.credentials_provider(root_keys()).endpoint_url(self.minio.endpoint()).build(),
        );
        let request =
            sts.assume_role().role_arn("arn:aws:iam::000000000000:role/test").role_session_name("test").policy(policy);
        let keys = self.runtime.block_on(request.send())?.credentials.context("no credentials")?;
        Ok([keys.access_key_id, keys.secret_access_key, keys.session_token])
    }
}

/// Each flush writes the whole object anew, and a rename is a copy and a delete.
impl Source for Prefix<'_> {
    fn url(&self) -> String {
        Minio::url(&self.name)
    }

    fn flush(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        let key = format!("{}/{name}", self.name);
        self.bucket.put(&key, [&self.bucket.get(&key).unwrap_or_default(), bytes].concat())
    }

    fn close(&mut self, _: &str) -> Result<()> {
        Ok(())
    }

    fn rename(&mut self, name: &str, new_name: &str) -> Result<()> {
        let bytes = self.bucket.get(&format!("{}/{name}", self.name))?;
        self.bucket.put(&format!("{}/{new_name}", self.name), bytes).and_then(|()| self.delete(name))
    }

    fn delete(&mut self, name: &str) -> Result<()> {
        let Bucket { s3, runtime, .. } = self.bucket;
        runtime.block_on(s3.delete_object().bucket(Minio::BUCKET).key(format!("{}/{name}", self.name)).send())?;
        Ok(())
    }
}

impl Destination for Prefix<'_> {
    fn url(&self) -> String {
        Minio::url(&self.name)
    }

    /// An object that vanishes meanwhile is left out, and so is a probe of conditional writes.
    fn files(&mut self) -> Result<Files> {
        let keys = self.bucket.keys(&format!("{}/", self.name))?;
        Ok(keys
            .iter()
            .filter(|key| !archive::is_temporary(key))
            .filter_map(|key| Some((key[self.name.len() + 1..].to_owned(), self.bucket.get(key).ok()?)))
            .collect())
    }
}

/// Waits until a running howdah has made the destination equal to `expected`.
pub fn wait_for_files(destination: &mut dyn Destination, expected: &Files) -> Result<()> {
    let waited = xtask::wait_for("the files", || Ok(destination.files()? == *expected));
    suite::assert_same(&destination.files()?, expected);
    waited
}

pub fn one_file(name: &str, bytes: &[u8]) -> Files {
    [(name.to_owned(), bytes.to_vec())].into()
}
