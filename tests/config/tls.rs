//! Trust stores and key stores.

use std::fs;

use redisson_locks::ClientBuilder;
use testkit::{Certificates, JavaConfig, Redis};

use crate::support::*;

#[tokio::test]
async fn pem_stores_are_honoured_and_javas_are_refused_until_replaced() {
    let (certificates, foreign) = tokio::join!(Certificates::generate(), Certificates::generate());
    let redis = Redis::builder().tls(&certificates).start().await;
    let address = format!("rediss://127.0.0.1:{}", redis.tls_port());
    let java_stores = JavaConfig::single(&redis)
        .address(&address)
        .tls(&certificates)
        .await
        .to_yaml();
    let java = java(&java_stores).await;
    let [authority, chain, key] = [
        certificates.authority(),
        certificates.client_certificate(),
        certificates.client_key(),
    ]
    .map(|path| fs::read_to_string(path).unwrap());

    assert_refused(
        builder(&java_stores).connect().await,
        &["sslTruststore`", "JKS"],
    );
    let trusting = builder(&java_stores).tls_ca(authority);
    assert_refused(trusting.clone().connect().await, &["sslKeystore`", "PKCS"]);
    let complete = trusting.tls_identity(&*chain, &*key);
    assert_exclusion(&complete.connect().await.unwrap(), &java).await;

    let identity = tempfile::NamedTempFile::new().unwrap();
    fs::write(&identity, key + &chain).unwrap();
    let pem_stores = |trusted: &Certificates| {
        let stores = format!(
            "  sslKeystore: file://{}\nsslTruststore: file:{}\nsslKeystoreType: PEM",
            identity.path().display(),
            trusted.authority().display()
        );
        builder(&single(&address, &stores))
    };
    assert_exclusion(&pem_stores(&certificates).connect().await.unwrap(), &java).await;
    let error = pem_stores(&foreign)
        .connect()
        .await
        .unwrap_err()
        .to_string();
    assert!(error.to_lowercase().contains("certificate"), "{error}");
}

#[test]
fn a_handshake_that_this_client_does_not_make_is_refused_by_name() {
    for setting in [
        "sslVerificationMode: CA_ONLY",
        "  sslVerificationMode: NONE",
        "  sslEnableEndpointIdentification: false",
        "sslProtocols: [TLSv1.3]",
        "sslCiphers: [TLS_AES_256_GCM_SHA384]",
    ] {
        let (key, _) = setting.trim().split_once(':').unwrap();
        let yaml = single("rediss://cache:1", setting);
        assert_refused(ClientBuilder::from_redisson_yaml(&yaml), &[key, "line 5"]);
    }
}
