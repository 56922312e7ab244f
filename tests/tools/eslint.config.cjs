module.exports = [
  require('@eslint/js').configs.recommended,
  {
    languageOptions: { globals: require('globals').node },
    rules: { 'no-unused-vars': ['error', { argsIgnorePattern: '^_' }] },
  },
];
