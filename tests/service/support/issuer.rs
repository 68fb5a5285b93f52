//! An OpenID Connect issuer on loopback.

use std::sync::{Arc, Mutex};

use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::TcpListener;

use super::{Json, http, json};

#[derive(Clone)]
pub struct SigningKey {
    pub id: String,
    key: EncodingKey,
}

impl SigningKey {
    pub fn new(id: &str) -> Self {
        let pair = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
        Self { id: id.to_owned(), key: EncodingKey::from_ec_der(&pair.serialize_der()) }
    }

    pub fn public(&self) -> Json {
        let mut jwk = json!(Jwk::from_encoding_key(&self.key, Algorithm::ES256).unwrap());
        jwk["kid"] = self.id.clone().into();
        jwk
    }

    pub fn sign(&self, claims: &Json) -> String {
        self.sign_as("JWT", claims)
    }

    pub fn sign_as(&self, typ: &str, claims: &Json) -> String {
        let header = Header { kid: Some(self.id.clone()), typ: Some(typ.to_owned()), ..Header::new(Algorithm::ES256) };
        jsonwebtoken::encode(&header, claims, &self.key).unwrap()
    }
}

#[derive(Default)]
pub struct Published {
    pub keys: Vec<Json>,
    pub is_down: bool,
    pub max_age_s: Option<u32>,
    /// How often the keys have been asked for.
    pub fetches: usize,
}

pub struct Issuer {
    pub url: String,
    pub key: SigningKey,
    published: Arc<Mutex<Published>>,
}

pub fn seconds_from_now(seconds: i64) -> i64 {
    std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() as i64 + seconds
}

impl Issuer {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/realms/shop", listener.local_addr().unwrap());
        let key = SigningKey::new("first");
        let unusable =
            [json!({"kty": "AKP", "kid": "new-kind"}), json!({"kty": "oct", "kid": "shared", "k": "c2VjcmV0"})];
        let keys = unusable.into_iter().chain([key.public()]).collect();
        let published = Arc::new(Mutex::new(Published { keys, ..Published::default() }));
        tokio::spawn(serve(listener, url.clone(), published.clone()));
        Self { url, key, published }
    }

    pub fn published(&self) -> std::sync::MutexGuard<'_, Published> {
        self.published.lock().unwrap()
    }

    pub fn flags(&self) -> [&str; 4] {
        ["--oidc-issuer", &self.url, "--oidc-audience", "tenter"]
    }

    /// Valid claims, with `changes` made. A null takes the claim out.
    pub fn claims(&self, changes: Json) -> Json {
        let mut claims = json!({"iss": self.url, "aud": "tenter", "sub": "u-1", "exp": seconds_from_now(3600)});
        let fields = claims.as_object_mut().unwrap();
        fields.extend(changes.as_object().unwrap().clone());
        fields.retain(|_, value| !value.is_null());
        claims
    }

    pub fn token(&self, changes: Json) -> String {
        self.key.sign(&self.claims(changes))
    }
}

async fn serve(listener: TcpListener, url: String, published: Arc<Mutex<Published>>) {
    while let Ok((socket, _)) = listener.accept().await {
        let mut socket = BufReader::new(socket);
        let Some(request) = http::receive(&mut socket).await else { continue };
        let (head, body) = {
            let mut published = published.lock().unwrap();
            let caching = published.max_age_s.map(|age| format!("\r\ncache-control: public, max-age={age}"));
            match request.target.as_str() {
                _ if published.is_down => ("503 Down".to_owned(), json!("down")),
                "/realms/shop/.well-known/openid-configuration" => {
                    ("200 OK".to_owned(), json!({"issuer": url, "jwks_uri": format!("{url}/keys")}))
                }
                "/realms/shop/keys" => {
                    published.fetches += 1;
                    (format!("200 OK{}", caching.unwrap_or_default()), json!({"keys": published.keys}))
                }
                _ => ("404 Not Found".to_owned(), json!("no")),
            }
        };
        let body = body.to_string();
        let response = format!("HTTP/1.1 {head}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}", body.len());
        let _ = socket.write_all(response.as_bytes()).await;
    }
}
