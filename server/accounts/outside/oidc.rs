//! An OpenID Connect provider: the code flow with PKCE, and a refresh token with which to ask again.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use openidconnect::core::{
    CoreAuthPrompt, CoreAuthenticationFlow, CoreClient, CoreClientAuthMethod, CoreErrorResponseType,
    CoreGenderClaim, CoreJweContentEncryptionAlgorithm, CoreJwsSigningAlgorithm, CoreProviderMetadata,
    CoreTokenResponse,
};
use openidconnect::{
    AuthType, AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointMaybeSet, EndpointNotSet,
    EndpointSet, HttpRequest, HttpResponse, IdToken, IssuerUrl, Nonce, NonceVerifier, OAuth2TokenResponse,
    PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, RefreshToken, RequestTokenError, Scope,
    SubjectIdentifier, SyncHttpClient, TokenResponse, UserInfoClaims,
};
use tokio::sync::Semaphore;
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use url::Url;

use super::claims::{ClaimArgs, Claims};
use super::groups::Groups;
use super::{Answer, Identity, TIMEOUT, is_loopback};
use crate::accounts::Secret;
use crate::base::certificates;

const METADATA_LIFETIME: Duration = Duration::from_secs(300);

/// Anyone can cause a call, and each holds a thread that uploads need too.
static CALLS: Semaphore = Semaphore::const_new(16);

type Client = CoreClient<
    EndpointSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointMaybeSet,
    EndpointMaybeSet,
>;
type TokenWithClaims =
    IdToken<Claims, CoreGenderClaim, CoreJweContentEncryptionAlgorithm, CoreJwsSigningAlgorithm>;

#[derive(clap::Args)]
pub struct OidcArgs {
    /// The OpenID Connect provider that signs people in, exactly as it names itself
    #[arg(long, env = "RAPSHEET_OIDC_ISSUER", value_name = "URL", requires = "oidc_client_id")]
    oidc_issuer: Option<String>,
    /// The id under which it knows this server
    #[arg(long, env = "RAPSHEET_OIDC_CLIENT_ID", value_name = "ID", requires = "oidc_issuer")]
    oidc_client_id: Option<String>,
    /// A file that holds the client's secret [default: the variable RAPSHEET_OIDC_SECRET holds it]
    #[arg(long, env = "RAPSHEET_OIDC_SECRET_FILE", value_name = "FILE", requires = "oidc_issuer")]
    oidc_secret_file: Option<PathBuf>,
    /// The scopes to ask for [default: profile, and those of email, groups and offline_access that it offers]
    #[arg(
        long,
        env = "RAPSHEET_OIDC_SCOPES",
        value_name = "SCOPE",
        value_delimiter = ',',
        requires = "oidc_issuer"
    )]
    oidc_scopes: Vec<String>,
    /// Ask for offline_access without prompt=consent, where the provider gives refresh tokens anyway
    #[arg(long, env = "RAPSHEET_OIDC_SKIP_CONSENT", value_parser = clap::builder::BoolishValueParser::new())]
    oidc_skip_consent: bool,
    #[command(flatten)]
    claims: ClaimArgs,
    /// Trust the PEM certificates in this file instead of the system's
    #[arg(long, env = "RAPSHEET_OIDC_CA_FILE", value_name = "FILE", requires = "oidc_issuer")]
    oidc_ca_file: Option<PathBuf>,
}

pub struct Issuer(Arc<Blocking>);

struct Blocking {
    http: Http,
    url: IssuerUrl,
    client_id: ClientId,
    secret: ClientSecret,
    scopes: Vec<String>,
    skip_consent: bool,
    claims: ClaimArgs,
    groups: Groups,
    metadata: Mutex<Option<(Instant, CoreProviderMetadata)>>,
}

/// One sign-in under way. Only its browser holds the secret, from which any server derives the rest.
#[derive(Clone)]
pub struct Flow {
    secret: [u8; 32],
    return_url: RedirectUrl,
}

impl Flow {
    pub fn new(secret: &Secret, return_url: String) -> Result<Self> {
        Ok(Self { secret: secret.hash(), return_url: RedirectUrl::new(return_url)? })
    }

    pub fn has_state(&self, state: &str) -> bool {
        blake3::hash(state.as_bytes()) == blake3::hash(self.state().secret().as_bytes())
    }

    fn state(&self) -> CsrfToken {
        CsrfToken::new(self.derive("rapsheet oidc state"))
    }

    fn nonce(&self) -> Nonce {
        Nonce::new(self.derive("rapsheet oidc nonce"))
    }

    fn verifier(&self) -> PkceCodeVerifier {
        PkceCodeVerifier::new(self.derive("rapsheet oidc code verifier"))
    }

    fn derive(&self, purpose: &str) -> String {
        hex::encode(blake3::derive_key(purpose, &self.secret))
    }
}

impl OidcArgs {
    pub(super) fn issuer(self, groups: &Groups) -> Result<Option<Issuer>> {
        let (Some(url), Some(client_id)) = (self.oidc_issuer, self.oidc_client_id) else { return Ok(None) };
        let url = IssuerUrl::new(url).context("--oidc-issuer is no URL")?;
        check_private(url.url()).context("--oidc-issuer is unsafe")?;
        self.claims.check(groups)?;
        let secret = Secret::configured(self.oidc_secret_file.as_deref(), "RAPSHEET_OIDC_SECRET")?
            .context("--oidc-issuer needs RAPSHEET_OIDC_SECRET or --oidc-secret-file")?;
        let roots = match self.oidc_ca_file {
            Some(file) => {
                certificates::read(&file)?.iter().map(|der| Certificate::from_der(der).to_owned()).into()
            }
            None => RootCerts::PlatformVerifier,
        };
        let config = ureq::Agent::config_builder()
            .user_agent(concat!("rapsheet/", env!("CARGO_PKG_VERSION")))
            .http_status_as_error(false)
            .max_redirects(0)
            .proxy(if is_loopback(url.url()) { None } else { ureq::Proxy::try_from_env() })
            .timeout_global(Some(TIMEOUT))
            .tls_config(TlsConfig::builder().root_certs(roots).build());
        Ok(Some(Issuer(Arc::new(Blocking {
            http: Http(config.build().new_agent()),
            url,
            client_id: ClientId::new(client_id),
            secret: ClientSecret::new(secret.reveal().to_owned()),
            scopes: self.oidc_scopes,
            skip_consent: self.oidc_skip_consent,
            claims: self.claims,
            groups: groups.clone(),
            metadata: Mutex::default(),
        }))))
    }
}

impl Issuer {
    /// The provider's page, to which the browser goes.
    pub async fn begin(&self, flow: Flow) -> Result<Url> {
        self.call(move |issuer| issuer.begin(flow)).await?
    }

    /// With the code that the browser has brought back.
    pub async fn finish(&self, flow: Flow, code: String) -> Result<Identity> {
        self.call(move |issuer| issuer.finish(flow, code)).await?
    }

    /// The provider may replace the token, and the new one must be kept even if this fails.
    pub(super) async fn ask_again(
        &self,
        subject: &str,
        refresh_token: &mut Option<String>,
    ) -> Result<Answer> {
        let Some(mut token) = refresh_token.clone() else { return Ok(Answer::SignInAgain) };
        let subject = subject.to_owned();
        let (answer, token) = self.call(move |issuer| (issuer.refresh(&subject, &mut token), token)).await?;
        *refresh_token = Some(token);
        answer
    }

    async fn call<T: Send + 'static>(&self, work: impl FnOnce(&Blocking) -> T + Send + 'static) -> Result<T> {
        let turn =
            tokio::time::timeout(TIMEOUT, CALLS.acquire()).await.context("too many calls are waiting")??;
        let issuer = self.0.clone();
        let holding_the_turn = move || {
            let _turn = turn;
            work(&issuer)
        };
        Ok(tokio::task::spawn_blocking(holding_the_turn).await?)
    }
}

impl Blocking {
    fn begin(&self, flow: Flow) -> Result<Url> {
        let metadata = self.metadata(METADATA_LIFETIME)?;
        check_private(metadata.authorization_endpoint().url())?;
        let mut scopes: Vec<_> = self.scopes.iter().map(|scope| Scope::new(scope.trim().into())).collect();
        if scopes.is_empty() {
            let offered = metadata.scopes_supported().into_iter().flatten();
            let useful =
                offered.filter(|scope| ["email", "groups", "offline_access"].contains(&scope.as_str()));
            scopes.extend(useful.cloned().chain([Scope::new("profile".into())]));
        }
        let (state, nonce) = (flow.state(), flow.nonce());
        let challenge = PkceCodeChallenge::from_code_verifier_sha256(&flow.verifier());
        let client = self.client(metadata).set_redirect_uri(flow.return_url);
        let mut request = client.authorize_url(CoreAuthenticationFlow::AuthorizationCode, || state, || nonce);
        // By the standard, a provider ignores that scope otherwise.
        if !self.skip_consent && scopes.iter().any(|scope| scope.as_str() == "offline_access") {
            request = request.add_prompt(CoreAuthPrompt::Consent);
        }
        Ok(request.add_scopes(scopes).set_pkce_challenge(challenge).url().0)
    }

    fn finish(&self, flow: Flow, code: String) -> Result<Identity> {
        let client = self.client(self.metadata(METADATA_LIFETIME)?).set_redirect_uri(flow.return_url.clone());
        let request = client.exchange_code(AuthorizationCode::new(code))?.set_pkce_verifier(flow.verifier());
        let tokens = request.request(&self.http).context("cannot redeem the code")?;
        let mut claims = self.verified(&tokens, &flow.nonce())?.context("the provider gave no ID token")?;
        let subject = claims.subject().to_owned();
        self.complete(&client, &tokens, &subject, &mut claims)?;
        let refresh_token = tokens.refresh_token().map(|token| token.secret().clone());
        if refresh_token.is_none() {
            tracing::warn!("the OIDC provider gave no refresh token, so this sign-in lasts an hour at most");
        }
        Ok(Identity {
            name: self.claims.name(&claims)?,
            subject: self.qualified(&subject),
            standing: self.claims.standing(&claims, &self.groups),
            refresh_token,
        })
    }

    fn refresh(&self, qualified: &str, token: &mut String) -> Result<Answer> {
        // Another provider's token must not go to this one.
        let Some(subject) = qualified.strip_prefix(&self.qualified("")) else {
            return Ok(Answer::SignInAgain);
        };
        let (client, old) =
            (self.client(self.metadata(METADATA_LIFETIME)?), RefreshToken::new(token.clone()));
        let tokens = match client.exchange_refresh_token(&old)?.request(&self.http) {
            Err(RequestTokenError::ServerResponse(refusal))
                if *refusal.error() == CoreErrorResponseType::InvalidGrant =>
            {
                return Ok(Answer::SignInAgain);
            }
            tokens => tokens.context("cannot use the refresh token")?,
        };
        if let Some(new) = tokens.refresh_token() {
            token.clone_from(new.secret());
        }
        // No browser took part, so there is no nonce to compare.
        let claims = self.verified(&tokens, |_: Option<&Nonce>| Ok(()))?;
        ensure!(
            claims.as_ref().is_none_or(|claims| claims.subject() == subject),
            "the ID token is someone else's"
        );
        let mut claims = claims.unwrap_or_default();
        self.complete(&client, &tokens, subject, &mut claims)?;
        Ok(Answer::Says(self.claims.standing(&claims, &self.groups)))
    }

    /// A subject is unique only within its provider.
    fn qualified(&self, subject: &str) -> String {
        format!("{} {subject}", self.url.as_str())
    }

    /// The claims of the ID token, if there is one.
    fn verified(
        &self,
        tokens: &CoreTokenResponse,
        nonce: impl NonceVerifier + Copy,
    ) -> Result<Option<Claims>> {
        let Some(token) = tokens.id_token() else { return Ok(None) };
        let token: TokenWithClaims = token.to_string().parse()?;
        let verify = |max_age| -> Result<Claims> {
            let client = self.client(self.metadata(max_age)?);
            Claims::of(token.claims(&client.id_token_verifier(), nonce).context("the ID token is not valid")?)
        };
        // The provider may have a new key.
        verify(METADATA_LIFETIME).or_else(|_| verify(Duration::ZERO)).map(Some)
    }

    /// Many providers keep the ID token small, and give the rest on request.
    fn complete(
        &self,
        client: &Client,
        tokens: &CoreTokenResponse,
        subject: &str,
        claims: &mut Claims,
    ) -> Result<()> {
        if self.claims.are_all_in(claims) || client.user_info_url().is_none() {
            return Ok(());
        }
        let subject = SubjectIdentifier::new(subject.into());
        let request = client.user_info(tokens.access_token().clone(), Some(subject))?;
        let info: UserInfoClaims<Claims, CoreGenderClaim> =
            request.request(&self.http).context("cannot read the user's info")?;
        claims.fill_from(Claims::of(&info)?);
        Ok(())
    }

    fn metadata(&self, max_age: Duration) -> Result<CoreProviderMetadata> {
        let kept = || self.metadata.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((fetched, metadata)) = &*kept()
            && fetched.elapsed() < max_age
        {
            return Ok(metadata.clone());
        }
        let metadata = CoreProviderMetadata::discover(&self.url, &self.http)
            .with_context(|| format!("cannot read the settings of {}", self.url.as_str()))?;
        *kept() = Some((Instant::now(), metadata.clone()));
        Ok(metadata)
    }

    fn client(&self, metadata: CoreProviderMetadata) -> Client {
        let methods = metadata.token_endpoint_auth_methods_supported();
        let takes_basic =
            methods.is_none_or(|methods| methods.contains(&CoreClientAuthMethod::ClientSecretBasic));
        CoreClient::from_provider_metadata(metadata, self.client_id.clone(), Some(self.secret.clone()))
            .set_auth_type(if takes_basic { AuthType::BasicAuth } else { AuthType::RequestBody })
    }
}

struct Http(ureq::Agent);

impl SyncHttpClient for Http {
    type Error = ureq::Error;

    fn call(&self, request: HttpRequest) -> Result<HttpResponse, ureq::Error> {
        let address = request.uri().to_string();
        if !Url::parse(&address).is_ok_and(|url| check_private(&url).is_ok()) {
            return Err(ureq::Error::RequireHttpsOnly(address));
        }
        let response =
            if request.body().is_empty() { self.0.run(request.map(drop))? } else { self.0.run(request)? };
        let (head, mut body) = response.into_parts();
        Ok(HttpResponse::from_parts(head, body.read_to_vec()?))
    }
}

fn check_private(url: &Url) -> Result<()> {
    ensure!(
        url.scheme() == "https" || (url.scheme() == "http" && is_loopback(url)),
        "{url} must start with https://"
    );
    Ok(())
}
