tokens:
  - {principal: ada, token: ada-0123456789abcdef, may: [call]}
  - {principal: bob, token: bob-0123456789abcdef, may: [call], profiles: [quick], labels: {customer: shop}}
  - {principal: audit, token: audit-0123456789abcdef, may: [see_all]}
  - {principal: worker, token: worker-0123456789abcdef, may: [attach]}
oidc:
  grants:
    - may: [call, attach]
