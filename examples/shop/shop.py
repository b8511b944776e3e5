"""A FastAPI shop. An order and its jobs are committed together, or neither is."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated

import psycopg
from fastapi import Depends, FastAPI, HTTPException
from pydantic import BaseModel, PositiveInt
from sqlalchemy import BigInteger, update
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from leafwork import App, current

jobs = App()
engine = create_async_engine(
    "postgresql+psycopg://", async_creator=lambda: psycopg.AsyncConnection.connect(jobs.dsn)
)


class Base(DeclarativeBase):
    pass


class Product(Base):
    __tablename__ = "products"
    name: Mapped[str] = mapped_column(primary_key=True)
    cents: Mapped[int]
    stock: Mapped[int]


class Order(Base):
    __tablename__ = "orders"
    id: Mapped[int] = mapped_column(primary_key=True)
    email: Mapped[str]
    product: Mapped[str]
    quantity: Mapped[int]
    invoiced_cents: Mapped[int | None]
    job_id: Mapped[int | None] = mapped_column(BigInteger)


@jobs.task("write-invoice")
def write_invoice(order_id: int) -> None:
    # This connection commits with the job's completion, so the write happens once.
    current().connection().execute(
        "update orders set invoiced_cents = quantity * cents from products where id = %s and name = product",
        [order_id],
    )


@jobs.task("send-receipt", max_attempts=5, timeout=30)
async def send_receipt(order_id: int) -> None:
    async with AsyncSession(engine) as session:
        order = await session.get_one(Order, order_id)
    print(f"To {order.email}: {order.quantity} x {order.product}, {order.invoiced_cents} cents", flush=True)


@asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[None]:
    await jobs.amigrate()
    async with engine.begin() as conn:
        await conn.run_sync(Base.metadata.create_all)
        await conn.execute(
            insert(Product).values(name="teapot", cents=2400, stock=3).on_conflict_do_nothing()
        )
    yield
    await engine.dispose()
    await jobs.aclose()


async def new_session() -> AsyncIterator[AsyncSession]:
    async with AsyncSession(engine, expire_on_commit=False) as session:
        yield session


api = FastAPI(lifespan=lifespan)
Session = Annotated[AsyncSession, Depends(new_session)]


class NewOrder(BaseModel):
    email: str
    product: str
    quantity: PositiveInt = 1


@api.post("/orders", status_code=201)
async def place_order(wanted: NewOrder, session: Session) -> dict[str, int]:
    async with session.begin():
        session.add(order := Order(**wanted.model_dump()))
        await session.flush()
        handle = await jobs.aenqueue(write_invoice.job(order.id) >> send_receipt.job(order.id), conn=session)
        order.job_id = handle.id
        # The stock is taken last, so that its row is locked for the shortest time.
        taken = await session.scalar(
            update(Product)
            .where(Product.name == order.product, Product.stock >= order.quantity)
            .values(stock=Product.stock - order.quantity)
            .returning(Product.name)
        )
        if not taken:
            raise HTTPException(409, "Out of stock.")  # rolls back the order and both of its jobs
    return {"id": order.id}


@api.get("/orders/{id}")
async def show_order(id: int, session: Session) -> dict[str, int | None]:
    if not (order := await session.get(Order, id)):
        raise HTTPException(404)
    return {"id": order.id, "invoiced_cents": order.invoiced_cents, "job_id": order.job_id}
