"""Keeps one library's hand-written assembly busy. Usage: assembly.py SECONDS NAME..."""

import ctypes
import io
import random
import sys
import time

TEXT = b" ".join(random.Random(1).choices([b"%x" % n**3 for n in range(5000)], k=200_000))


def blas():
    import numpy as np

    matrices = [np.ones((300, 300), kind) for kind in ("f4", "f8", "c8", "c16")]
    square = np.random.default_rng(1).random((200, 200))
    return lambda: ([(m @ m, m @ m[0], m[0] @ m[1]) for m in matrices], np.linalg.inv(square))


def jpeg():
    from PIL import Image

    picture = Image.frombytes("RGB", (512, 512), TEXT[: 512 * 512 * 3])

    def round_trip():
        picture.save(file := io.BytesIO(), "JPEG")
        Image.open(file).load()

    return round_trip


def isal():
    from isal import igzip

    return lambda: [igzip.decompress(igzip.compress(TEXT, level)) for level in range(4)]


def zstd():
    import zstandard

    packed = zstandard.compress(bytes(random.Random(1).choices(b"aaaabbcdefghij", k=1 << 20)), 1)
    return lambda: zstandard.decompress(packed)


def blake3():
    import blake3

    return lambda: blake3.blake3(TEXT).digest()


def sodium():
    from nacl import bindings

    key = bytes(range(32))
    return lambda: [
        bindings.crypto_secretbox(TEXT[:100_000], key[:24], key),
        bindings.crypto_scalarmult(key, key[::-1]),
    ]


def cryptography():
    from cryptography.hazmat.primitives.asymmetric import ec, rsa
    from cryptography.hazmat.primitives.asymmetric.padding import PKCS1v15
    from cryptography.hazmat.primitives.ciphers import aead
    from cryptography.hazmat.primitives.hashes import SHA256

    key, curve = rsa.generate_private_key(65537, 2048), ec.generate_private_key(ec.SECP256R1())
    ciphers = [kind(bytes(32)) for kind in (aead.AESGCM, aead.ChaCha20Poly1305, aead.AESOCB3)]
    return lambda: [
        *(cipher.encrypt(bytes(12), TEXT, None) for cipher in ciphers),
        key.sign(TEXT, PKCS1v15(), SHA256()),
        *(curve.sign(b"", ec.ECDSA(SHA256())) for _ in range(20)),
    ]


def gmp():
    library = ctypes.CDLL("libgmp.so.10")
    first, second = (ctypes.create_string_buffer(16) for _ in range(2))
    for number in (first, second):
        library["__gmpz_init"](number)

    def calculate():
        library["__gmpz_fac_ui"](first, 20_000)
        library["__gmpz_sqrt"](second, first)
        library["__gmpz_gcd"](second, first, second)

    return calculate


def gcrypt():
    library, digest = ctypes.CDLL("libgcrypt.so.20"), ctypes.create_string_buffer(64)
    library.gcry_check_version(None)
    # SHA-1, SHA-256, SHA-512, BLAKE2b and SM3.
    kinds = (2, 8, 10, 318, 326)
    return lambda: [library.gcry_md_hash_buffer(kind, digest, TEXT, len(TEXT)) for kind in kinds]


def gnutls():
    library, digest = ctypes.CDLL("libgnutls.so.30"), ctypes.create_string_buffer(64)
    # MD5, SHA-1, SHA-256, SHA-512 and SHA3-256.
    kinds = (2, 3, 6, 8, 11)
    return lambda: [library.gnutls_hash_fast(kind, TEXT, len(TEXT), digest) for kind in kinds]


for work in [globals()[name]() for name in sys.argv[2:]]:
    end = time.process_time() + float(sys.argv[1])
    while time.process_time() < end:
        work()
