"""Which words of a command line are masked as secrets, and which stay."""

import shlex
import time

import pytest

from perfctr.model.secrets import masked

SECRET, RANDOM = "s3cr3t-value", "0a1b2c3d4e" * 4


@pytest.mark.parametrize(
    "line",
    [
        "app --hf-token=@@ --hf_token @@ --lr 3",
        "app --new-password=@@ --secrets=@@ https://hooks.slack.com/services/@@",
        "app -token @@ --apiKey @@ --wandb-key @@ --password '@@ @@' --client-secret=@@",
        "env API_KEY=@@ PGPASSWORD=@@ AWS_SECRET_ACCESS_KEY=@@ HF_TOKEN_2=@@ DB_PASS=@@ app",
        "env 'PASSWORD=@@ @@' SECRET_KEY_BASE=@@ COMET_KEY=@@ app",
        "app +logger.api_key=@@ --env=HF_TOKEN=@@ --export=ALL,HF_TOKEN=@@",
        "app --db postgres://me:@@@host:5432/db redis://:@@@host https://@@@host/a.git",
        "app 'https://host/a?token=@@&page=2' 'https://host/a?sv=1&sig=@@'",
        "curl -H 'Authorization: Bearer @@' -H 'X-Api-Key: @@' -u me:@@ --user=me:@@",
        """app --config '{"api_key": "@@", "steps": 3}'""",
        "sh -c 'API_KEY=@@ app --hf-token @@ --max-tokens 512; app --token=@@ && true'",
        """bash -lc 'app --password "@@ @@" -n 2 | curl -H "Authorization: Basic @@" -u me:@@ x'""",
        """sh -c 'curl "https://host/?api_key=@@" -o "out file"'""",
        """sh -c 'env "PASSWORD=@@ @@" app'""",
        """sh -c 'app --model gpt2 --token \\\n  @@ --steps 3'""",
        "env HF_TOKEN_WRITE=@@ app --api-keys @@",
        """python -c 'run(["app", "--token", "@@", "--steps", "3"])'""",
        """python -c 'login(token="@@"); train()'""",
        "app smtp://me@example.org:@@@host:587 redis://@@@host HTTPS://@@@host",
        """python -c "os.environ['HF_TOKEN'] = '@@'; train()" """,
        """app --config '{"password" : "@@", "steps" : 3}'""",
        "env API_KEY_OPENAI=@@ HF_TOKEN_RO=@@ SSHPASS=@@ app --new-secret=@@ --smtp-pass @@",
        "curl -ume:@@ --api-keys @@  @@ -- train.py --passwords @@",
        "sh -c 'curl -sume:@@ https://host'",
        """python -c "os.environ.setdefault('HF_TOKEN','@@'); os.putenv('API_KEY', '@@')" """,
        """python -c "os.environ['HF_TOKEN']  =  '@@'; run(['app','--token','@@'])" """,
        "sh -c 'serve --api-keys @@ @@ --port 80; serve --api-keys @@ @@ > log && true'",
        "env NEW_TOKEN_SECRET=@@ FIRST_TOKEN_KEY=@@ SECRET_KEY_OLD=@@ OPENAI_API_KEY_GPT4=@@ app",
    ],
)
def test_a_secret_is_masked_and_the_rest_stays(line):
    command = shlex.split(line.replace("@@", SECRET))
    expected = shlex.split(line.replace("@@ @@", "@@").replace("@@", "***"))
    assert masked(command) == expected == masked(expected)


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        ("hf_" + "aB3" * 11, "***"),
        ("--login=ghp_" + "aB3" * 12, "--login=***"),
        ("use sk-proj-" + "aB3" * 12 + " now", "use *** now"),
        ("app --password 'a b'\\''c d' -n 2", "app --password '***' -n 2"),
        ("AKIA" + "A3" * 8, "***"),
        ("--vendor-key=" + "0a" * 16, "--vendor-key=***"),
        ("mysql://me:p@ss/w0rd@host/db", "mysql://me:***@host/db"),
        ("postgres://me:a'b@host/db", "postgres://me:***@host/db"),
        ("postgresql+asyncpg://me:123/ab@host/db", "postgresql+asyncpg://me:***@host/db"),
        ('https://me:a"b@host', "https://me:***@host"),
        ("--env=PASSWORD=a&b", "--env=PASSWORD=***"),
        ("PASSWORD=a,b=c", "PASSWORD=***"),
        ("DB_PASS=a,word=c", "DB_PASS=***"),
        ("env PGPASSWORD=a,word=c app", "env PGPASSWORD=*** app"),
        ("-e=PASSWORD=a&b", "-e=PASSWORD=***"),
        ('{"api_keys": ["a", "b"], "n": 2}', '{"api_keys": ["***"], "n": 2}'),
        ('{"api_keys":[ "a" , "b" ],"n":2}', '{"api_keys":[ "***" ],"n":2}'),
        ("env PASSWORD=$'a b' app", "env PASSWORD=*** app"),
    ],
)
def test_secrets_of_known_shapes_or_with_punctuation_are_masked_whole(word, expected):
    assert masked(["app", word]) == ["app", expected] == masked(["app", expected])


@pytest.mark.parametrize(
    "line",
    [
        "app --max-tokens 512 --tokenizer gpt2 --key-dim 64 --max_new_tokens=9 --num-keys 4",
        "app --eos-token '</s>' --pad_token=0 --pad-token-id 0 --sort-key loss --pass 2",
        "app --token-file t.txt --password-file=p.txt --use-auth-token --steps 3 --no-auth x",
        "env TOKENIZERS_PARALLELISM=false PWD=/data MONKEY=1 app hf_model sk-learn token x",
        "app https://host:8080/a@b ssh://git@host/a hf://sets/a@main docker://os:22@sha256:ab",
        "env HF_TOKEN_PATH=/a TOKEN_LIMIT=9 MAX_TOKEN_COUNT=9 app --sort-keys a b -unroll",
        "env TOKEN_BUDGET=4096 HF_TOKEN_CACHE=/a app -url=http://host:8080/x -use_gpu=cuda:0",
        "app --num-secrets 4 --no-secrets train.py --ssh-key id_rsa",
        """python -c "f('tcp://localhost:29500');y=a@b; batch['token'] == 5" """,
        """app '{"url":"redis://host:6379","mail":"a@b","also":"http://host:x","to":"c@d"}'""",
        """python -c "f(['HF_TOKEN', 'HOME']); g('token', 3)" """,
        "docker run -u 1000:1000 image python -u train.py",
        "sh -c 'app --max-tokens 512 --use-auth-token --key-dim=64'",
    ],
)
def test_ordinary_arguments_stay_readable(line):
    assert masked(shlex.split(line)) == shlex.split(line)


@pytest.mark.parametrize(
    "part", ["a", "a=", "token='", "x://a:", "-u ", "eyJ", "--key ", "A-", "x_key=", " ", "redis"]
)
def test_the_longest_argument_is_masked_in_a_moment(part):
    began = time.process_time()
    masked(["sh", "-c", part * (2**17 // len(part))])
    assert time.process_time() - began < 2


@pytest.mark.parametrize(
    "line",
    [
        "bash -c 'wandb login @@ && python train.py'",
        "bash -c 'curl -su me:@@ https://host/data && python train.py'",
        "env OTEL_EXPORTER_OTLP_HEADERS='Authorization=Bearer @@' python train.py",
        "bash -c 'aws configure set aws_secret_access_key @@ && python train.py'",
        "python train.py --s3-key wJalrXUtnFEMI/K7MDENG/@@",
        "python train.py --groq-key gsk_@@",
    ],
)
def test_a_secret_in_a_common_line_is_masked(line):
    assert RANDOM not in " ".join(masked(shlex.split(line.replace("@@", RANDOM))))


@pytest.mark.parametrize(
    "line",
    [
        "lm_eval --model_args pretrained=llama,token=@@,dtype=bfloat16,parallelize=True",
        "srun --export=ALL,HF_TOKEN=@@,NCCL_DEBUG=INFO python train.py",
    ],
)
def test_the_settings_that_follow_a_secret_in_a_list_stay(line):
    command = shlex.split(line.replace("@@", "hf_" + RANDOM))
    assert masked(command) == shlex.split(line.replace("@@", "***"))


@pytest.mark.parametrize(
    "line",
    [
        "python train.py --mm_use_im_patch_token False --use_auth_token True",
        "python bench.py --input-token 128 --max-output-token 256 --n_token 267735",
        "python textual_inversion.py --initializer_token toy",
        "bash -c 'python train.py --use_auth_token > log.txt'",
        "bash -c 'apptainer exec --nv -B /data/secrets:/secrets image python train.py --lr 3'",
    ],
)
def test_ordinary_arguments_beside_a_word_for_a_secret_stay(line):
    assert masked(shlex.split(line)) == shlex.split(line)
