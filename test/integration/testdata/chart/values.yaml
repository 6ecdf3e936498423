host: shop.example.test
issuer: {selfSigned: {}}
