<?xml version="1.0" encoding="UTF-8"?>
<soap:Envelope xmlns:soap="http://schemas.xmlsoap.org/soap/envelope/"
    xmlns:wsse="http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss-wssecurity-secext-1.0.xsd"
    xmlns:wsu="http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss-wssecurity-utility-1.0.xsd">
  <soap:Header>
    <wsse:Security soap:mustUnderstand="1">
      <wsse:UsernameToken>
        <wsse:Username>partner</wsse:Username>
        <wsse:Nonce>bm9uY2UtMQ==</wsse:Nonce>
        <wsu:Created>2026-03-02T09:15:00Z</wsu:Created>
      </wsse:UsernameToken>
    </wsse:Security>
  </soap:Header>
  <soap:Body wsu:Id="body-1">
    <Debit xmlns="urn:example:ledger">
      <Ref>ref-1042</Ref>
      <Account>acct-7</Account>
      <Amount currency="EUR">12.50</Amount>
      <Memo>Café order</Memo>
    </Debit>
  </soap:Body>
</soap:Envelope>
