root: true
extends: eslint:recommended
parserOptions: { ecmaVersion: 2022 }
env: { browser: true, es6: true }
rules:
  # The files share one scope, which only tsc sees whole.
  no-undef: off
  no-unused-vars: [error, { vars: local }]
  no-redeclare: [error, { builtinGlobals: false }]
  eqeqeq: [error, always, { "null": ignore }]
  no-var: error
  prefer-const: error
  no-eval: error
  no-implied-eval: error
  no-new-func: error
  # A job's text must never be read as markup.
  no-restricted-properties:
    - error
    - { property: innerHTML }
    - { property: outerHTML }
    - { property: insertAdjacentHTML }
  max-len: [error, 100]
  semi: error
  quotes: [error, double, { avoidEscape: true }]
  no-trailing-spaces: error
