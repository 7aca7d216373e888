from support.user_modules import forget_modules_of_the_test  # noqa: F401
