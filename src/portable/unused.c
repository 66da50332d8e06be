// Stand-ins for what the embedded libraries name, but never use here.

void *no_stream; // Jansson's `stdin`; see mk/binaries.mk

// libarchive's tables of ciphers would bring in a library of cryptography. It reads them only once it has a
// passphrase.
// NOLINTNEXTLINE(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp)
void *__archive_cryptor[16], *__archive_hmac[16];

// Debian's bzip2 cannot go into a shared library, and NumPy never uses it. A member packed so is refused.
enum { BZ_CONFIG_ERROR = -9 };

#define REFUSES(name)           \
    int name(void) {            \
        return BZ_CONFIG_ERROR; \
    }

REFUSES(BZ2_bzDecompressInit)
REFUSES(BZ2_bzDecompress)
REFUSES(BZ2_bzDecompressEnd)
