//! Model-labelled lines, with and without a secret.

use super::{BASE62, Random, masked};

/// `§` stands for a generated key, and `¶` for a password that a person chose.
const SECRET: &str = r#"MAILGUN_API_KEY=key-§
  "clientSecret": "§",
export TF_VAR_db_password="¶"
    rabbitmq_default_pass: ¶
$env:DB_PASSWORD = '¶'
set SMTP_PASS=¶
storePassword "¶"
keyPassword=¶
jdbc:mysql://db/shop?user=app&password=¶
amqp://worker:¶@mq:5672/
mongodb+srv://ops:¶@cluster0.example/
DefaultEndpointsProtocol=https;AccountName=a;AccountKey=§==;EndpointSuffix=b
oauth_token: §
token = "§" # registry
Proxy-Authorization: Negotiate §
x-goog-api-key: §
curl -H "Authorization: token §" https://a.example
git clone https://oauth2:§@git.example/a.git
private static final String API_SECRET = "§";
val dbPass = "¶"
#define WIFI_PASSWORD "¶"
psk="¶"
<add key="ApiKey" value="§" />
<property name="password" value="¶"/>
{'username': 'ops', 'password': '¶'}
:password => "¶"
my $pass = '¶';
DB_PASS = ¶
INFO connecting user=ops password=¶ host=db
time=1 level=debug refresh_token=§ scope=all
docker login -u ops --password ¶ registry.example
docker login -u ops -p ¶ registry.example
redis-cli -a ¶ ping
ALTER ROLE app PASSWORD '¶';
SESSION_SECRET='§'
NEXTAUTH_SECRET=§=
APP_KEY=base64:§=
SECRET_KEY = 'django-insecure-§#x!'
ansible_become_pass: "¶"
  bind_password: '¶'
client = Client(api_key="§")
conn.setPassword("¶");
pw = os.getenv("DB_PASS", "¶")
The password is ¶ for now.
db.example:5432:app:ops:¶
| password | ¶ |
TELEGRAM_BOT_TOKEN=7123456789:§
https://a.example/file?sv=2&sig=§%3D
"id_token":"§"
Ocp-Apim-Subscription-Key: §"#;

const HARMLESS: &str = r#"password_hash = generate_password_hash(form.password.data)
user.password = make_password(raw_password, hasher='pbkdf2_sha256')
password = models.CharField(max_length=128)
token = jwt.encode(payload, key, algorithm="HS256")
const [password, setPassword] = useState('');
const { token: csrfToken2 } = await res.json();
apiKey: import.meta.env.VITE_API_KEY,
secret: config.get<string>('jwt.secret'),
password: hashedPassword,
token = tokens[i+1]
self.token = Token(kind=T_IDENT, pos=12)
let token = cursor.next().ok_or(Error::Eof)?;
pub api_key: Arc<RwLock<Option<String>>>,
privateKey, err := rsa.GenerateKey(rand.Reader, 2048)
secretKey := []byte(cfg.S3SecretKey)
var password = builder.Configuration["Db:Password"];
SecretKey secretKey = new SecretKeySpec(bytes, "AES");
@password = BCrypt::Password.new(digest)
$token = bin2hex(random_bytes(32));
password VARCHAR(255) NOT NULL,
PASSWORD_MIN_LENGTH = 12
AUTH_PASSWORD_VALIDATORS = [
RESET_PASSWORD = "/api/v1/reset-password"
password: "src/pages/Password.tsx",
forgotPassword: "Forgot password?",
"confirmPassword": "Passwort bestätigen",
"password": {"type": "string", "minLength": 8},
GITHUB_TOKEN: ${{ github.token }}
id-token: write
persist-credentials: false
password = random_password.db.result
secret = aws_secretsmanager_secret.db2.arn
kms_key = "alias/app-2031"
  secretKeyRef: {name: db-v2, key: password}
existingSecret: "postgres-14-auth"
read -s -p "Password: " PASSWORD
export API_KEY=$(op read op://dev/api/key)
TOKEN=`cat token.txt`
echo "DB_PASS=$DB_PASS" >> .env
grep -rn "password=" src/
sed -i 's/^DB_PASS=.*/DB_PASS=/' .env.example
git commit -m "fix: refresh token: retry3 times"
OPENAI_API_KEY=sk-your-key-here
STRIPE_SECRET_KEY=sk_test_...
SECRET_KEY=insecure-dev-key
Authorization: Bearer YOUR_ACCESS_TOKEN
Authorization: Bearer <token>
fetch(url, { credentials: 'same-origin' })
await page.fill('#password', user.password);
expect(login("a", { password: "short" })).toBe(false);
const TEST_PASSWORD = "SecurePass123!";
user = create_user(password="testpass123")
"integrity": "sha512-3f786850e387550fdab836ed7e6dc881de23001b"
key: "user-profile-2031-v2"
tests passed: 128/128
pass_rate = 0.9875
cookie: { maxAge: 86400000, secure: true },
DATABASE_URL=postgresql://user:password@localhost:5432/mydb
secret: 'keyboard cat',
token: 'punctuation.definition.string.begin'"#;

#[test]
fn few_labelled_lines_are_judged_wrongly() {
    let (mut random, password) = (Random(11), ["Maple", "!Fox47"].concat());
    let mut is_missed = |form: &&str| {
        let key = random.text(BASE62, 32);
        let left = masked(&form.replace('§', &key).replace('¶', &password));
        left.contains(&key) || left.contains(&password)
    };
    let missed: Vec<_> = SECRET.lines().filter(&mut is_missed).collect();
    let refused: Vec<_> = HARMLESS.lines().filter(|line| masked(line) != *line).collect();
    println!("missed {} of {}: {missed:#?}", missed.len(), SECRET.lines().count());
    println!("masked {} of {}: {refused:#?}", refused.len(), HARMLESS.lines().count());
    assert!(missed.len() <= 2 && refused.len() <= 1);
}
