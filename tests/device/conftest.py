from support.drivers import any_device, fake, gpu  # noqa: F401
